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

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/humanize"
)

// leave is one run of berth leave.
type leave struct {
	member *connection
	hub    connection
}

func leaveCommand() *cobra.Command {
	l := &leave{}
	cmd := &cobra.Command{
		Use:   "leave [--hub KUBECONFIG]",
		Short: "Detach a cluster from its hub, and keep what it runs",
		Long: `Detach the cluster of --kubeconfig from its hub. Its agent and credentials go, and
everything that works have brought keeps running. The hub is told if it can be
reached, and Placements then choose other clusters. It keeps the cluster's record
and the works that you wrote, so that berth join brings all back.`,
		Example: "  berth leave --kubeconfig paris.kubeconfig",
		Args:    noArgs,
		RunE:    l.run,
	}
	cmd.Flags().StringVar(&l.hub.kubeconfig, "hub", "", "also delete the cluster and its works from the hub of this `KUBECONFIG`")
	cmd.Flags().StringVar(&l.hub.overrides.CurrentContext, "hub-context", "", "the `NAME` of that kubeconfig's context to use")
	l.member = addClusterFlags(cmd)
	return cmd
}

func (l *leave) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	member, err := l.member.connect()
	if err != nil {
		return err
	}
	credentials, err := agent.LoadLeaving(ctx, member.client)
	if errors.Is(err, agent.ErrNotJoined) {
		fmt.Fprintln(out, "This cluster is a member of no hub.")
		return nil
	} else if err != nil {
		return err
	}
	var hub *server
	if l.hub.kubeconfig != "" {
		hub, err = l.hub.connect()
		if err != nil {
			return fmt.Errorf("--hub: %w; without --hub, the cluster leaves even so", err)
		}
		if isHub, err := registration.IsHubOf(ctx, hub.client, credentials); err != nil {
			return err
		} else if !isHub {
			fmt.Fprintf(out, "The server of --hub has no cluster %s, and is left alone.\n", credentials.Cluster)
			hub = nil
		}
	}
	done := tellWhile(out, "stopping the agent, and letting go of its objects")
	credentials, kept, err := registration.Detach(ctx, member.config, member.client)
	done()
	if err != nil {
		return fmt.Errorf("%w; nothing is lost, and berth leave goes on from here", err)
	}
	fmt.Fprintf(out, "%s has left %s, and keeps %s.\n", credentials.Cluster, credentials.Server, humanize.Count(kept, "object"))
	if err := tellHub(ctx, hub, credentials, out); err != nil {
		return err
	}
	if err := agent.Forget(ctx, member.client); err != nil {
		return err
	}
	return tellOfDrain(ctx, member.client, out)
}

// tellHub takes nil if the user gave no hub.
func tellHub(ctx context.Context, hub *server, credentials agent.Credentials, out io.Writer) error {
	name := credentials.Cluster
	if hub != nil {
		err := registration.Deregister(ctx, hub.client, name, time.Minute)
		if err == nil {
			fmt.Fprintln(out, "The hub has deleted its record and its works.")
		}
		return err
	}
	switch err := credentials.SayGoodbye(ctx); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		fmt.Fprintln(out, "The hub is told, and keeps its record for another berth join. To drop that, run there:")
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		fmt.Fprintln(out, "The hub does not admit it, and so is not told. If that still has its record, run there:")
	default:
		fmt.Fprintf(out, "The hub is not told: %s\nIt finds out after five lease periods. Run there:\n  berth revoke %s\nand unless it is to join again:\n", humanize.Printable(err.Error()), name)
	}
	fmt.Fprintf(out, "  kubectl delete managedcluster %s\n", name)
	return nil
}

// tellOfDrain points out what the agent would have lifted.
func tellOfDrain(ctx context.Context, member client.Reader, out io.Writer) error {
	var zones k8gbv1.ZoneDelegationList
	if err := member.List(ctx, &zones); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	for _, zone := range zones.Items {
		if zone.Annotations[api.DrainAnnotation] == api.DrainByHub {
			fmt.Fprintf(out, "It stays drained from %s. To give it traffic again:\n  kubectl annotate zonedelegation %s %s-\n", zone.Spec.LoadBalancedZone, zone.Name, api.DrainAnnotation)
		}
	}
	return nil
}
