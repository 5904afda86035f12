package registration

import (
	"context"
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

// HoldIfLost comes before Invite. It has a restored hub hold a member that first joined after the snapshot,
// since nobody has seen that member's works, however long ago the restore was confirmed.
func (j *Join) HoldIfLost(ctx context.Context, hub client.Client, member client.Reader, credentials agent.Credentials) (held bool, _ error) {
	err := kube.Retry(func() error {
		record, err := restorehold.FindIfAllowed(ctx, hub)
		if record == nil {
			return err
		}
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", j.Name)
		if err != nil || cluster != nil && cluster.Annotations[api.AgentAnnotation] == credentials.Agent {
			return err
		}
		var works workv1.AppliedManifestWorkList
		err = member.List(ctx, &works)
		if !slices.ContainsFunc(works.Items, func(work workv1.AppliedManifestWork) bool {
			return work.Spec.HubHash == credentials.HubHash && work.Spec.ManifestWorkName != ""
		}) {
			return err
		}
		j.heldBy = string(record.UID)
		return kube.Patch(ctx, hub, record, func() {
			if !record.HoldsCluster(j.Name) {
				record.Spec.Clusters = append(record.Spec.Clusters, j.Name)
			}
		})
	})
	return j.heldBy != "", err
}
