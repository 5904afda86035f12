package remover

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/inventory"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// observe goes on past an object that cannot be read. It returns all objects, and the most severe error.
func (r *round) observe(ctx context.Context, refs []workload.Ref) ([]removal.Object, error) {
	// The works are read before the objects, so that one which is applied in between has by then left its owner annotations.
	pending, listErr := r.pendingObjects(ctx)
	var objects []removal.Object
	var failure error
	for _, ref := range refs {
		var object removal.Object
		err := listErr
		if err == nil {
			object, err = r.observeObject(ctx, ref, pending)
		}
		if err != nil {
			object = removal.Object{AppliedManifestResourceMeta: ref, Unread: true}
			failure = kube.MoreSevere(failure, fmt.Errorf("%s: %w", workload.Describe(ref.ResourceIdentifier), err))
		}
		objects = append(objects, object)
	}
	return objects, failure
}

func (r *round) observeObject(ctx context.Context, ref workload.Ref, pending []pendingObject) (removal.Object, error) {
	live, err := member.FindAnyVersion(ctx, r.remover.Member.Typed, &ref)
	if err != nil {
		return removal.Object{}, err
	}
	if live == nil {
		return removal.Object{AppliedManifestResourceMeta: ref}, nil
	}
	id := ref.ResourceIdentifier
	r.live[id] = live
	work := r.request.Work
	owner, otherOwners := r.remover.HubHash.Owners(live, r.request.WorkName)
	object := removal.Object{
		AppliedManifestResourceMeta: ref,

		Exists:     true,
		Deleting:   live.GetDeletionTimestamp() != nil,
		Owned:      owner != nil,
		Shared:     len(r.remover.HubHash.WorksAmong(otherOwners)) > 0,
		WantedBy:   wantedBy(pending, id),
		Orphaned:   owner != nil && owner.Orphan || work != nil && workload.IsOrphaned(work, id),
		Controlled: metav1.GetControllerOf(live) != nil,
		Left:       live.GetAnnotations()[api.LeftByAnnotation] != "",
	}
	if !object.MayDelete() {
		return object, nil
	}
	if work != nil && protocol.DeletesData(work) {
		object.HoldsData, err = r.guard.HoldsDataOfOthers(ctx, r.remover.HubHash, r.request.WorkName, id, live)
	} else {
		object.HoldsData, err = r.guard.HoldsData(ctx, id, live)
	}
	if err != nil {
		return removal.Object{}, err
	}
	if workload.IsContainer(id) {
		object.HoldsOrphans, object.HoldsOthers, err = r.recordedContents(ctx, id)
	}
	return object, err
}

// pendingObject is one that another work is about to apply.
type pendingObject struct {
	id   workload.ID
	work string
}

// pendingObjects returns the objects of the other works that are not applied as they are now, such as one that was just renamed.
func (r *round) pendingObjects(ctx context.Context) ([]pendingObject, error) {
	var works workv1.ManifestWorkList
	if err := r.remover.Works.List(ctx, &works, client.InNamespace(r.remover.Cluster), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var pending []pendingObject
	for _, work := range kube.Pointers(works.Items) {
		applied := status.ConditionsOf(work, &work.Status.Conditions).Current(workv1.WorkApplied)
		isApplied := applied != nil && applied.Status == metav1.ConditionTrue
		if work.Name == r.request.WorkName || work.DeletionTimestamp != nil || isApplied {
			continue
		}
		// Another team's set would refuse to take anything over from this one, and so would be waited for in vain.
		if r.request.Work != nil && protocol.AreOfOtherTeams(r.request.Work, work) {
			continue
		}
		manifests := workload.Manifests(work, r.remover.Member.Typed.RESTMapper())
		for _, ref := range workload.Written(manifests) {
			pending = append(pending, pendingObject{id: ref.ResourceIdentifier, work: work.Name})
		}
	}
	return pending, nil
}

// wantedBy names a work that is about to apply the object, or something in it. It is empty if there is none.
func wantedBy(pending []pendingObject, id workload.ID) string {
	for _, object := range pending {
		if object.id == id || removal.Contains(id, object.id) {
			return object.work
		}
	}
	return ""
}

// recordedContents reports whether, by the records, a namespace or CRD has orphans in it, or objects that are not part of this removal.
func (r *round) recordedContents(ctx context.Context, container workload.ID) (hasOrphans, hasOthers bool, err error) {
	records, err := r.remover.Inventory.List(ctx)
	if err != nil {
		return false, false, err
	}
	ownRecord := r.remover.HubHash.RecordName(r.request.WorkName)
	for _, record := range records {
		for _, ref := range record.Status.AppliedResources {
			if !removal.Contains(container, ref.ResourceIdentifier) {
				continue
			}
			switch record.Name {
			case inventory.LeftBehindRecord:
				// The data guard decides about these.
			case inventory.OrphanedRecord:
				live, err := member.FindAnyVersion(ctx, r.remover.Member.Typed, &ref)
				if err != nil {
					return false, false, err
				}
				hasOrphans = hasOrphans || live != nil && live.GetDeletionTimestamp() == nil
			case ownRecord:
				hasOthers = hasOthers || !workload.Includes(r.request.Objects, ref)
			default:
				hasOthers = hasOthers || record.Spec.HubHash == string(r.remover.HubHash)
			}
		}
	}
	return hasOrphans, hasOthers, nil
}
