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
// since nobody has seen that member's works, however long ago the restore was confirmed. It reports whether the member is held.
func (j *Join) HoldIfLost(ctx context.Context, hub client.Client, member client.Reader, credentials agent.Credentials) (bool, error) {
	err := kube.Retry(func() error {
		restore, err := restorehold.FindIfAllowed(ctx, hub)
		if err != nil {
			return err
		}
		if restore == nil {
			return nil
		}
		isLost, err := j.isLost(ctx, hub, member, credentials)
		if err != nil {
			return err
		}
		if !isLost {
			return nil
		}
		j.heldBy = string(restore.UID)
		return kube.Patch(ctx, hub, restore, func() {
			if !restore.HoldsCluster(j.Name) {
				restore.Spec.Clusters = append(restore.Spec.Clusters, j.Name)
			}
		})
	})
	return j.heldBy != "", err
}

// isLost reports whether the member has works of this hub, although the hub does not know its agent.
func (j *Join) isLost(ctx context.Context, hub, member client.Reader, credentials agent.Credentials) (bool, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", j.Name)
	if err != nil {
		return false, err
	}
	if cluster != nil && cluster.Annotations[api.AgentAnnotation] == credentials.Agent {
		return false, nil
	}
	var records workv1.AppliedManifestWorkList
	if err := member.List(ctx, &records); err != nil {
		return false, err
	}
	return slices.ContainsFunc(records.Items, func(record workv1.AppliedManifestWork) bool {
		return record.Spec.HubHash == credentials.HubHash && record.Spec.ManifestWorkName != ""
	}), nil
}
