package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

func undrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undrain SITE",
		Short: "Bring a drained site back",
		Long:  "Let Placements choose a cluster again, and let it back into DNS for each host that is healthy there.",
	}
	name := addNameArg(cmd, "ManagedCluster")
	connection := addClusterFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		return undrain(cmd.Context(), hub.client, *name, cmd.OutOrStdout())
	}
	return cmd
}

func undrain(ctx context.Context, hub client.Client, name string, out io.Writer) error {
	cluster, err := registration.FindCluster(ctx, hub, name)
	if err != nil {
		return err
	}
	if cluster.Annotations[api.DrainAnnotation] == "" && !drain.IsEvicting(cluster) {
		fmt.Fprintf(out, "%s is not drained.\n", name)
		return nil
	}
	if err := kube.Annotate(ctx, hub, cluster, api.DrainAnnotation, ""); err != nil {
		return err
	}
	progress := newProgress(out)
	err = poll(ctx, 100*time.Millisecond, func() (bool, error) {
		cluster, err := registration.FindCluster(ctx, hub, name)
		if err != nil {
			return false, err
		}
		if isUndrained(cluster) {
			return true, nil
		}
		progress.waiting("the hub's fleet controller has yet to lift the drain")
		return false, nil
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is back. It is answered for each host once that is healthy there.\n", name)
	fmt.Fprintln(out, "A Placement with numberOfClusters keeps the clusters that it has chosen meanwhile, so its sets go on moving.")
	return nil
}

func isUndrained(cluster *clusterv1.ManagedCluster) bool {
	drained := status.ConditionsOf(cluster, &cluster.Status.Conditions).Current(api.ConditionDrained)
	withdrawn := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn)
	return !drain.IsEvicting(cluster) && drained == nil && withdrawn == nil
}
