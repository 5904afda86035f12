package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain SITE",
		Short: "Move a site's work and traffic to other sites",
		Long: `Bring a cluster's work up elsewhere, take the cluster out of DNS, wait out the TTL,
and only then remove that work there. The hub carries this out, so it goes on if
you interrupt the command. Run it again to see how far it is.`,
	}
	name, connection := addNameArg(cmd, "ManagedCluster"), addClusterFlags(cmd)
	force := cmd.Flags().Bool("force", false, "go on even if a host is left with no site, a set with no copy, or data is deleted")
	wait := cmd.Flags().Bool("wait", true, "wait until it is drained")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		cluster, err := registration.FindCluster(ctx, hub.client, *name)
		if err != nil {
			return err
		}
		if asked, forced := drain.IsAsked(cluster); !asked || *force {
			if err := beginDrain(ctx, hub.client, cluster, *force, out); err != nil {
				return err
			}
		} else if forced {
			fmt.Fprintf(out, "This drain was begun with --force, which holds until berth undrain %s.\n", cluster.Name)
		}
		if !*wait {
			fmt.Fprintf(out, "%s is being drained. berth status shows how far that is.\n", cluster.Name)
			return nil
		}
		err = followDrain(ctx, hub.client, cluster.Name, out)
		if ctx.Err() != nil {
			fmt.Fprintf(out, "The drain goes on. berth undrain %s stops it.\n", cluster.Name)
		}
		return err
	}
	return cmd
}

func beginDrain(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster, force bool, out io.Writer) error {
	facts, err := fleet.DrainFacts(ctx, hub, placement.Choose, cluster)
	if err != nil {
		return err
	}
	value := api.DrainByForce
	if !force {
		value = "true"
		if objections := facts.Objections(time.Now()); len(objections) > 0 {
			return fmt.Errorf("%s is not drained: %s; --force goes on even so", cluster.Name, strings.Join(objections, "; "))
		}
	}
	for _, work := range facts.Moving {
		if names := drain.DataOf(work.ManifestWork, false); len(names) > 0 {
			fmt.Fprintln(out, humanize.Printable(fmt.Sprintf("Data does not move: another cluster that gets %s starts without that of %s.", work.Set, humanize.List(names))))
		}
	}
	return markDrain(ctx, hub, cluster, `"`+value+`"`)
}

func markDrain(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster, value string) error {
	return hub.Patch(ctx, cluster, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, api.DrainAnnotation, value)))
}

func followDrain(ctx context.Context, hub client.Reader, name string, out io.Writer) error {
	for progress := newProgress(out); ; time.Sleep(200 * time.Millisecond) {
		cluster, err := registration.FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		asked, forced := drain.IsAsked(cluster)
		switch state := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDrained); {
		case !asked:
			return fmt.Errorf("someone has undrained %s", name)
		case state == nil:
			progress.waiting("the hub's fleet controller has yet to begin")
		case state.Status == metav1.ConditionTrue:
			fmt.Fprintf(out, "%s is drained: %s.\n", name, state.Message)
			return nil
		case state.Reason == drain.ReasonRefused && !forced:
			return fmt.Errorf("the drain of %s is held, and the site keeps its traffic: %s", name, state.Message)
		default:
			progress.step(state.Message)
		}
	}
}

func undrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undrain SITE",
		Short: "Bring a drained site back",
		Long:  "Let Placements choose a cluster again, and let it back into DNS for each host that is healthy there.",
	}
	name, connection := addNameArg(cmd, "ManagedCluster"), addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		cluster, err := registration.FindCluster(cmd.Context(), hub.client, *name)
		if err != nil {
			return err
		} else if cluster.Annotations[api.DrainAnnotation] == "" && !drain.IsEvicting(cluster) {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is not drained.\n", cluster.Name)
			return nil
		}
		err = markDrain(cmd.Context(), hub.client, cluster, "null")
		for progress := newProgress(cmd.OutOrStdout()); err == nil; time.Sleep(100 * time.Millisecond) {
			if !drain.IsEvicting(cluster) && status.ConditionsOf(cluster, &cluster.Status.Conditions).Current(api.ConditionDrained) == nil &&
				meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn) == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s is back. It is answered for each host once that is healthy there.\n", cluster.Name)
				fmt.Fprintln(cmd.OutOrStdout(),
					"A Placement with numberOfClusters keeps the clusters that it has chosen meanwhile, so its sets go on moving.")
				return nil
			}
			progress.waiting("the hub's fleet controller has yet to lift the drain")
			cluster, err = registration.FindCluster(cmd.Context(), hub.client, *name)
		}
		return err
	}
	return cmd
}
