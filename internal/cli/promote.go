package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/promotion"
	"berth.dev/berth/internal/runtime/humanize"
)

func promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote NAME",
		Short: "Let a MySQL standby take writes",
		Long: `Wait until the source has stopped writing and the standby has caught up, and then let the
standby take writes. There is no way back. berth does nothing to the source, so stop its
clients first. If the wait is interrupted or times out, the request is withdrawn, and the command
says whether that was in time.`,
	}
	name := addNameArg(cmd, "PerconaServerMySQL")
	connection := addConnectionFlags(cmd, "the cluster's `NAMESPACE`")
	force := cmd.Flags().Bool("force", false, "do not wait for the source, and lose what the standby has not received")
	despiteWrites := cmd.Flags().Bool("ignore-new-writes", false, "wait only for what the source has now, and lose what it writes later")
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait; 0 leaves the request in place, and does not wait")
	cmd.MarkFlagsMutuallyExclusive("force", "ignore-new-writes")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		p := promoteRun{
			client:  server.client,
			key:     client.ObjectKey{Namespace: server.namespace, Name: *name},
			mode:    perconav1.PromoteWhenQuiet,
			timeout: *timeout,
			out:     cmd.OutOrStdout(),
		}
		if *force {
			p.mode = perconav1.PromoteByForce
		} else if *despiteWrites {
			p.mode = perconav1.PromoteDespiteWrites
		}
		return p.run(cmd.Context())
	}
	return cmd
}

// promoteRun is one run of berth promote.
type promoteRun struct {
	client  client.Client
	key     client.ObjectKey
	mode    perconav1.Promotion
	timeout time.Duration
	out     io.Writer
}

func (p promoteRun) run(ctx context.Context) error {
	cluster := &perconav1.PerconaServerMySQL{}
	err := p.client.Get(ctx, p.key, cluster)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return errMissing("MySQL cluster "+p.key.Name, p.key.Namespace)
	}
	if err != nil {
		return err
	}
	if meta.FindStatusCondition(cluster.Status.Conditions, perconav1.ConditionFollowing) == nil {
		return fmt.Errorf("%s is no standby: only a cluster that was made with spec.follow is one, from when its pods run", p.key.Name)
	}
	if isPromoted, _ := promotion.IsDone(cluster); !isPromoted {
		err := promotion.Request(ctx, p.client, cluster, p.mode)
		switch {
		case ctx.Err() != nil:
			// The request may have been stored even so.
			return withdrawPromotion(ctx, p.client, cluster)
		case err != nil:
			return err
		case p.timeout == 0:
			fmt.Fprintf(p.out, "%s is to be promoted. berth status shows what that waits for.\n", p.key.Name)
			return nil
		}
	}
	return p.waitOrWithdraw(ctx, cluster)
}

// waitOrWithdraw withdraws the request if the wait ends in any way but a promotion.
func (p promoteRun) waitOrWithdraw(ctx context.Context, cluster *perconav1.PerconaServerMySQL) error {
	progress := newProgress(p.out)
	err := poll(ctx, pollInterval, func() (bool, error) {
		latest := &perconav1.PerconaServerMySQL{}
		if err := p.client.Get(ctx, p.key, latest); err != nil {
			return false, err
		}
		isPromoted, cause := promotion.IsDone(latest)
		if isPromoted {
			p.printPromoted(latest)
			return true, nil
		}
		if progress.elapsed() > p.timeout {
			cluster = latest
			return false, fmt.Errorf("%s takes no writes yet: %s", p.key.Name, cause)
		}
		progress.waiting(cause)
		return false, nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		// Joined with the context's error, this would be printed as a bare "interrupted".
		return withdrawPromotion(ctx, p.client, cluster)
	}
	return errors.Join(err, withdrawPromotion(ctx, p.client, cluster))
}

func (p promoteRun) printPromoted(cluster *perconav1.PerconaServerMySQL) {
	fmt.Fprintf(p.out, "%s is promoted, and %s takes writes.\n", cluster.Name, cluster.Status.Primary)
	if p.mode == perconav1.PromoteByForce {
		following := meta.FindStatusCondition(cluster.Status.Conditions, perconav1.ConditionFollowing)
		fmt.Fprintln(p.out, humanize.Printable("Following: "+following.Message))
	}
}

// withdrawPromotion removes the request, which would otherwise take effect whenever the source next goes quiet.
// It always returns an error, which says what state the standby is left in.
func withdrawPromotion(ctx context.Context, c client.Client, cluster *perconav1.PerconaServerMySQL) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout/2)
	defer cancel()
	inTime, err := promotion.Withdraw(ctx, c, cluster)
	switch {
	case err != nil:
		return fmt.Errorf("it may yet be promoted, so keep the source's clients stopped, and see berth explain: %w", err)
	case !inTime:
		return errors.New("it has left its source, and the promotion goes on: keep the source's clients stopped")
	}
	return errors.New("the request is withdrawn, and it is still a standby")
}
