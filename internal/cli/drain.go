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
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain SITE",
		Short: "Move a site's work and traffic to other sites",
		Long: `Bring a cluster's work up elsewhere, take the cluster out of DNS, wait out the TTL,
and only then remove that work there. The hub carries this out, so it goes on if
you interrupt the command. Run it again to see how far it is.`,
	}
	name := addNameArg(cmd, "ManagedCluster")
	connection := addClusterFlags(cmd)
	force := cmd.Flags().Bool("force", false, "go on even if a host is left with no site, a set with no copy, or data is deleted")
	shouldWait := cmd.Flags().Bool("wait", true, "wait until it is drained")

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
		asked, forced := drain.IsRequested(cluster)
		if !asked || *force {
			if err := beginDrain(ctx, hub.client, cluster, *force, out); err != nil {
				return err
			}
		} else if forced {
			fmt.Fprintf(out, "This drain was begun with --force, which holds until berth undrain %s.\n", cluster.Name)
		}
		if !*shouldWait {
			fmt.Fprintf(out, "%s is being drained. berth status shows how far that is.\n", cluster.Name)
			return nil
		}
		err = waitForDrain(ctx, hub.client, cluster.Name, out)
		if ctx.Err() != nil {
			fmt.Fprintf(out, "The drain goes on. berth undrain %s stops it.\n", cluster.Name)
		}
		return err
	}
	return cmd
}

func beginDrain(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster, force bool, out io.Writer) error {
	snapshot, err := fleet.ReadDrainSnapshot(ctx, hub, placement.Choose, cluster)
	if err != nil {
		return err
	}
	value := api.DrainByForce
	if !force {
		value = "true"
		if blockers := snapshot.Blockers(time.Now()); len(blockers) > 0 {
			return fmt.Errorf("%s is not drained: %s; --force goes on even so", cluster.Name, strings.Join(blockers, "; "))
		}
	}
	for _, work := range snapshot.Moving {
		if names := drain.DataOf(work.ManifestWork, false); len(names) > 0 {
			warning := fmt.Sprintf("Data does not move: another cluster that gets %s starts without that of %s.", work.Set, humanize.List(names))
			fmt.Fprintln(out, humanize.Printable(warning))
		}
	}
	return kube.Annotate(ctx, hub, cluster, api.DrainAnnotation, value)
}

func waitForDrain(ctx context.Context, hub client.Reader, name string, out io.Writer) error {
	progress := newProgress(out)
	return poll(ctx, pollInterval, func() (bool, error) {
		cluster, err := registration.FindCluster(ctx, hub, name)
		if err != nil {
			return false, err
		}
		asked, forced := drain.IsRequested(cluster)
		drained := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDrained)
		switch {
		case !asked:
			return false, fmt.Errorf("someone has undrained %s", name)
		case drained == nil:
			progress.waiting("the hub's fleet controller has yet to begin")
		case drained.Status == metav1.ConditionTrue:
			fmt.Fprintf(out, "%s is drained: %s.\n", name, drained.Message)
			return true, nil
		case drained.Reason == drain.ReasonRefused && !forced:
			return false, fmt.Errorf("the drain of %s is held, and the site keeps its traffic: %s", name, drained.Message)
		default:
			progress.step(drained.Message)
		}
		return false, nil
	})
}
