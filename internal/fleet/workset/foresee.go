package workset

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/fleet/decide"
	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

// Foresee says what each set's rollout would do by its end, and what edited works would drop. It comes after the Placements.
func Foresee(ctx context.Context, world *future.World) (changes future.Changes, _ error) {
	if world.Edits(setKind, "ManifestWork", "Placement", "ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "AddOnPlacementScore") == 0 {
		return nil, nil
	}
	var all workv1alpha1.ManifestWorkReplicaSetList
	var works workv1.ManifestWorkList
	for _, list := range []client.ObjectList{&all, &works} {
		if err := world.List(ctx, list); err != nil {
			return nil, err
		}
	}
	bySet := map[client.ObjectKey][]*workv1.ManifestWork{}
	for _, work := range kube.Pointers(works.Items) {
		bySet[decide.SetOf(work)] = append(bySet[decide.SetOf(work)], work)
		if !world.Has(work) {
			continue
		}
		if old, err := kube.Find[workv1.ManifestWork](ctx, world.Now, work.Namespace, work.Name); err != nil {
			return nil, err
		} else if old != nil {
			notePruned(&changes, "ManifestWork", work, objectsOf(old.Spec).Difference(objectsOf(work.Spec)))
		}
	}
	for _, set := range kube.Pointers(all.Items) {
		if set.DeletionTimestamp != nil {
			continue
		}
		snapshot, err := readStored(ctx, world, set, bySet[client.ObjectKeyFromObject(set)])
		if err != nil {
			return nil, err
		}
		next, first := decide.Next(snapshot), len(changes)
		if err := noteDeliveries(&changes, set, next); err != nil {
			return nil, err
		}
		noteRemovals(&changes, snapshot, next)
		for i := first; i < len(changes); i++ {
			changes[i].Uncertain = isUncertain(world, set, changes[i])
		}
	}
	return changes, nil
}

func noteDeliveries(changes *future.Changes, set *workSet, next decide.Plan) error {
	var delivered, updated []string
	pruned := sets.New[string]()
	for _, t := range next.Targets {
		switch {
		case t.Due == nil:
		case t.Work == nil:
			delivered = append(delivered, t.Name)
		default:
			spec, err := t.Due.Spec()
			if err != nil {
				return err
			}
			updated, pruned = append(updated, t.Name), pruned.Union(objectsOf(t.Work.Spec).Difference(objectsOf(spec)))
		}
	}
	if next.Mistake != nil {
		changes.Add(setKind, set, future.Fails, nil, "delivers nothing: %v", next.Mistake)
	}
	if len(delivered) > 0 {
		change := changes.Add(setKind, set, future.Delivers, delivered, "is delivered to %s", report.Some(delivered))
		if next.Halted != "" {
			change.Message += ", with its last good template, since its rollout is halted"
		}
	}
	if len(updated) > 0 {
		changes.Add(setKind, set, future.Updates, updated, "is updated on %s", report.Some(updated))
	}
	notePruned(changes, setKind, set, pruned)
	return nil
}

// noteRemovals leaves out a removal that is under way, or held, whatever is applied.
func noteRemovals(changes *future.Changes, snapshot *decide.Snapshot, next decide.Plan) {
	set := snapshot.Set
	var removed, kept []string
	var whyKept string
	data := sets.New[string]()
	for _, r := range next.Removals {
		before, _ := protocol.PhaseOf(r.Work)
		switch {
		case r.Work.DeletionTimestamp != nil:
		case r.Phase == before && !r.Goes:
		case r.Phase == protocol.Kept && !r.Goes && !isForced(snapshot, r):
			kept, whyKept = append(kept, r.Cluster), r.Why
		default:
			removed = append(removed, r.Cluster)
			data.Insert(drain.DataOf(r.Work, protocol.DeletesData(set))...)
		}
	}
	if len(kept) > 0 {
		changes.Add(setKind, set, future.Keeps, kept, "stays on %s, which is no longer chosen: %s", report.Some(kept), whyKept)
	}
	if len(removed) == 0 {
		return
	}
	change := changes.Add(setKind, set, future.Removes, removed, "is removed from %s", report.Some(removed))
	change.Destructive = true
	if len(data) > 0 && protocol.DeletesData(set) {
		change.Message += ", and deletes " + report.Some(sets.List(data))
	} else if len(data) > 0 {
		change.Message += ", and leaves " + report.Some(sets.List(data))
	}
}

// isForced is for a last copy, which a forced drain removes once the site is out of DNS.
func isForced(snapshot *decide.Snapshot, r *decide.Removal) bool {
	_, forced := drain.IsAsked(snapshot.Clusters[r.Cluster])
	return forced && r.Reason == decide.ReasonLastCopy
}

// isUncertain is true after a Placement that is, and for a removal that a drain may hold.
func isUncertain(world *future.World, set *workSet, change future.Change) bool {
	return slices.ContainsFunc(set.Spec.PlacementRefs, func(ref workv1alpha1.LocalPlacementReference) bool {
		return world.Doubts.Has(report.Ref{Kind: "Placement", Namespace: set.Namespace, Name: ref.Name})
	}) || change.Action == future.Removes && slices.ContainsFunc(change.Targets, func(cluster string) bool {
		return world.Doubts.Has(report.Ref{Kind: "ManagedCluster", Name: cluster})
	})
}

func notePruned(changes *future.Changes, kind string, owner metav1.Object, objects sets.Set[string]) {
	names := sets.List(objects)
	if len(names) == 0 {
		return
	}
	change := changes.Add(kind, owner, future.Prunes, names, "drops %s", report.Some(names))
	change.Destructive = true
	if protocol.DeletesData(owner) {
		change.Message += ", and may delete data"
	}
}

func objectsOf(spec workv1.ManifestWorkSpec) sets.Set[string] {
	names := sets.New[string]()
	objects, _ := protocol.Contents(&spec)
	for _, object := range objects {
		names.Insert(object.Kind + " " + report.Name(object.Namespace, object.Name))
	}
	return names
}
