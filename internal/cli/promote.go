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
	"berth.dev/berth/internal/controller/mysql"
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
	name, connection := addNameArg(cmd, "PerconaServerMySQL"), addConnectionFlags(cmd, "the cluster's `NAMESPACE`")
	force := cmd.Flags().Bool("force", false, "do not wait for the source, and lose what the standby has not received")
	despiteWrites := cmd.Flags().Bool("ignore-new-writes", false, "wait only for what the source has now, and lose what it writes later")
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait; 0 leaves the request in place, and does not wait")
	cmd.MarkFlagsMutuallyExclusive("force", "ignore-new-writes")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		how := perconav1.PromoteWhenQuiet
		if *force {
			how = perconav1.PromoteByForce
		} else if *despiteWrites {
			how = perconav1.PromoteDespiteWrites
		}
		return promote(cmd.Context(), server.client, client.ObjectKey{Namespace: server.namespace, Name: *name}, how, *timeout, cmd.OutOrStdout())
	}
	return cmd
}

func promote(ctx context.Context, c client.Client, key client.ObjectKey, how perconav1.Promotion, timeout time.Duration, out io.Writer) error {
	cluster := &perconav1.PerconaServerMySQL{}
	if err := c.Get(ctx, key, cluster); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return errMissing("MySQL cluster "+key.Name, key.Namespace)
	} else if err != nil {
		return err
	}
	if meta.FindStatusCondition(cluster.Status.Conditions, perconav1.ConditionFollowing) == nil {
		return fmt.Errorf("%s is no standby: only a cluster that was made with spec.follow is one, from when its pods run", key.Name)
	}
	if isDone, _ := mysql.Promoted(cluster); !isDone {
		if err := mysql.AskToPromote(ctx, c, cluster, how); ctx.Err() != nil {
			return withdrawPromotion(ctx, c, cluster)
		} else if err != nil {
			return err
		} else if timeout == 0 {
			fmt.Fprintf(out, "%s is to be promoted. berth status shows what that waits for.\n", key.Name)
			return nil
		}
	}
	for start, progress := time.Now(), newProgress(out); ; time.Sleep(200 * time.Millisecond) {
		latest := &perconav1.PerconaServerMySQL{}
		if err := c.Get(ctx, key, latest); ctx.Err() != nil {
			return withdrawPromotion(ctx, c, cluster)
		} else if err != nil {
			return errors.Join(err, withdrawPromotion(ctx, c, cluster))
		}
		isDone, wait := mysql.Promoted(latest)
		if isDone {
			fmt.Fprintf(out, "%s is promoted, and %s takes writes.\n", key.Name, latest.Status.Primary)
			if following := meta.FindStatusCondition(latest.Status.Conditions, perconav1.ConditionFollowing); how == perconav1.PromoteByForce {
				fmt.Fprintln(out, humanize.Printable("Following: "+following.Message))
			}
			return nil
		} else if time.Since(start) > timeout {
			return errors.Join(fmt.Errorf("%s takes no writes yet: %s", key.Name, wait), withdrawPromotion(ctx, c, latest))
		}
		progress.waiting(wait)
	}
}

// withdrawPromotion keeps a request from lying in wait for a quiet moment. Its error says how things are left.
func withdrawPromotion(ctx context.Context, c client.Client, cluster *perconav1.PerconaServerMySQL) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit/2)
	defer cancel()
	switch inTime, err := mysql.WithdrawPromotion(ctx, c, cluster); {
	case err != nil:
		return fmt.Errorf("it may yet be promoted, so keep the source's clients stopped, and see berth explain: %w", err)
	case !inTime:
		return errors.New("it has left its source, and the promotion goes on: keep the source's clients stopped")
	}
	return errors.New("the request is withdrawn, and it is still a standby")
}
