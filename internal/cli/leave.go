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

// leaveOptions are the flags of berth leave.
type leaveOptions struct {
	member *connectionFlags
	hub    connectionFlags
}

func leaveCommand() *cobra.Command {
	l := &leaveOptions{}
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

func (l *leaveOptions) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	member, err := l.member.connect()
	if err != nil {
		return err
	}
	credentials, err := agent.LoadLeaving(ctx, member.client)
	if errors.Is(err, agent.ErrNotJoined) {
		fmt.Fprintln(out, "This cluster is a member of no hub.")
		return nil
	}
	if err != nil {
		return err
	}
	hub, err := l.connectToHub(ctx, credentials, out)
	if err != nil {
		return err
	}
	stopProgress := showProgress(out, "stopping the agent, and letting go of its objects")
	credentials, retained, err := registration.Detach(ctx, member.config, member.client)
	stopProgress()
	if err != nil {
		return fmt.Errorf("%w; nothing is lost, and berth leave goes on from here", err)
	}
	fmt.Fprintf(out, "%s has left %s, and keeps %s.\n", credentials.Cluster, credentials.Server, humanize.Count(retained, "object"))
	if hub != nil {
		if err := registration.Deregister(ctx, hub.client, credentials.Cluster, time.Minute); err != nil {
			return err
		}
		fmt.Fprintln(out, "The hub has deleted its record and its works.")
	} else if err := notifyHub(ctx, credentials, out); err != nil {
		return err
	}
	if err := agent.FinishLeave(ctx, member.client); err != nil {
		return err
	}
	return printDrainedZones(ctx, member.client, out)
}

// connectToHub returns nil if --hub was not given, or names a server that is not this cluster's hub.
func (l *leaveOptions) connectToHub(ctx context.Context, credentials agent.Credentials, out io.Writer) (*server, error) {
	if l.hub.kubeconfig == "" {
		return nil, nil
	}
	hub, err := l.hub.connect()
	if err != nil {
		return nil, fmt.Errorf("--hub: %w; without --hub, the cluster leaves even so", err)
	}
	isHub, err := registration.IsHubOf(ctx, hub.client, credentials)
	if err != nil {
		return nil, err
	}
	if !isHub {
		fmt.Fprintf(out, "The server of --hub has no cluster %s, and is left alone.\n", credentials.Cluster)
		return nil, nil
	}
	return hub, nil
}

// notifyHub uses the agent's credentials, and prints what is left to do on the hub. It fails only if it is interrupted.
func notifyHub(ctx context.Context, credentials agent.Credentials, out io.Writer) error {
	err := credentials.ReportLeft(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		fmt.Fprintln(out, "The hub is told, and keeps its record for another berth join. To drop that, run there:")
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		fmt.Fprintln(out, "The hub does not admit it, and so is not told. If that still has its record, run there:")
	default:
		fmt.Fprintln(out, "The hub is not told:", humanize.Printable(err.Error()))
		fmt.Fprintln(out, "It finds out after five lease periods. Run there:")
		fmt.Fprintln(out, "  berth revoke", credentials.Cluster)
		fmt.Fprintln(out, "and unless it is to join again:")
	}
	fmt.Fprintln(out, "  kubectl delete managedcluster", credentials.Cluster)
	return nil
}

// printDrainedZones points out the drains that the agent would have lifted, and that now stay.
func printDrainedZones(ctx context.Context, member client.Reader, out io.Writer) error {
	var zones k8gbv1.ZoneDelegationList
	if err := member.List(ctx, &zones); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	for _, zone := range zones.Items {
		if zone.Annotations[api.DrainAnnotation] == api.DrainByHub {
			fmt.Fprintf(out, "It stays drained from %s. To give it traffic again:\n", zone.Spec.LoadBalancedZone)
			fmt.Fprintf(out, "  kubectl annotate zonedelegation %s %s-\n", zone.Name, api.DrainAnnotation)
		}
	}
	return nil
}
