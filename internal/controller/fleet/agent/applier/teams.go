package applier

import (
	"context"
	"fmt"
	"maps"
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// checkOtherTeams keeps a set from taking an object from a set of another hub namespace. A plain work is an administrator's, and may.
// The messages do not name the other namespace, since the set's own team reads them.
func (op *operation) checkOtherTeams(ctx context.Context) error {
	team := protocol.SetOf(op.work).Namespace
	if op.live == nil || team == "" || op.manifest.IsReadOnly() {
		return nil
	}
	leftBy := op.live.GetAnnotations()[api.LeftByNamespaceAnnotation]
	if leftBy != "" && leftBy != team && !workload.IsContainer(op.manifest.ID()) {
		return fmt.Errorf("%w: a set of another hub namespace has left it here with its data: correct its name or namespace, "+
			"or have the member's administrator remove its annotation %s", workload.ErrRefused, api.LeftByNamespaceAnnotation)
	}
	for _, key := range slices.Sorted(maps.Keys(op.otherOwners)) {
		other := op.otherOwners[key]
		work, err := kube.Find[workv1.ManifestWork](ctx, op.applier.Works, op.work.Namespace, other.Work)
		if err != nil {
			return err
		}
		if work == nil || key != op.applier.HubHash.OwnerKey(other.Work) || !protocol.AreOfOtherTeams(op.work, work) {
			continue
		}
		rival := applyplan.Rival{
			IsContainer:    workload.IsContainer(op.manifest.ID()),
			IsServerSide:   op.manifest.Strategy() == workv1.UpdateStrategyTypeServerSideApply,
			HasSameContent: other.Digest == op.owner.Digest,
			BothOwn:        op.previousOwner != nil,
			IsOlder:        objectmeta.OlderFirst(work, op.work) < 0,
		}
		switch rival.Decide() {
		case applyplan.Yield:
			return fmt.Errorf("%w: it belongs to a set of another hub namespace: correct its name or namespace", workload.ErrRefused)
		case applyplan.Share:
			op.mustNotForce = true
		case applyplan.Prevail:
			delete(op.otherOwners, key)
		}
	}
	return nil
}
