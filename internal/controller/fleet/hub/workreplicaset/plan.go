package workreplicaset

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Plan says what each set's rollout would do by its end, and what edited works would drop. It comes after the Placements.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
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
		bySet[workplan.SetOf(work)] = append(bySet[workplan.SetOf(work)], work)
		if !world.Has(work) {
			continue
		}
		if old, err := kube.Find[workv1.ManifestWork](ctx, world.Live, work.Namespace, work.Name); err != nil {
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
		next, first := workplan.Next(snapshot), len(changes)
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

func noteDeliveries(changes *dryrun.Changes, set *workSet, next workplan.Plan) error {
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
		changes.Add(setKind, set, dryrun.Fails, nil, "delivers nothing: %v", next.Mistake)
	}
	if len(delivered) > 0 {
		change := changes.Add(setKind, set, dryrun.Delivers, delivered, "is delivered to %s", humanize.List(delivered))
		if next.Halted != "" {
			change.Message += ", with its last good template, since its rollout is halted"
		}
	}
	if len(updated) > 0 {
		changes.Add(setKind, set, dryrun.Updates, updated, "is updated on %s", humanize.List(updated))
	}
	notePruned(changes, setKind, set, pruned)
	return nil
}

// noteRemovals leaves out a removal that is under way, or held, whatever is applied.
func noteRemovals(changes *dryrun.Changes, snapshot *workplan.Snapshot, next workplan.Plan) {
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
		changes.Add(setKind, set, dryrun.Keeps, kept, "stays on %s, which is no longer chosen: %s", humanize.List(kept), whyKept)
	}
	if len(removed) == 0 {
		return
	}
	change := changes.Add(setKind, set, dryrun.Removes, removed, "is removed from %s", humanize.List(removed))
	change.Destructive = true
	if len(data) > 0 && protocol.DeletesData(set) {
		change.Message += ", and deletes " + humanize.List(sets.List(data))
	} else if len(data) > 0 {
		change.Message += ", and leaves " + humanize.List(sets.List(data))
	}
}

// isForced is for a last copy, which a forced drain removes once the site is out of DNS.
func isForced(snapshot *workplan.Snapshot, r *workplan.Removal) bool {
	_, forced := drain.IsAsked(snapshot.Clusters[r.Cluster])
	return forced && r.Reason == workplan.ReasonLastCopy
}

// isUncertain is true after a Placement that is, and for a removal that a drain may hold.
func isUncertain(world *dryrun.Overlay, set *workSet, change dryrun.Change) bool {
	return slices.ContainsFunc(set.Spec.PlacementRefs, func(ref workv1alpha1.LocalPlacementReference) bool {
		return world.Uncertain.Has(report.Ref{Kind: "Placement", Namespace: set.Namespace, Name: ref.Name})
	}) || change.Action == dryrun.Removes && slices.ContainsFunc(change.Targets, func(cluster string) bool {
		return world.Uncertain.Has(report.Ref{Kind: "ManagedCluster", Name: cluster})
	})
}

func notePruned(changes *dryrun.Changes, kind string, owner metav1.Object, objects sets.Set[string]) {
	names := sets.List(objects)
	if len(names) == 0 {
		return
	}
	change := changes.Add(kind, owner, dryrun.Prunes, names, "drops %s", humanize.List(names))
	change.Destructive = true
	if protocol.DeletesData(owner) {
		change.Message += ", and may delete data"
	}
}

func objectsOf(spec workv1.ManifestWorkSpec) sets.Set[string] {
	names := sets.New[string]()
	objects, _ := protocol.Contents(&spec)
	for _, object := range objects {
		names.Insert(object.Kind + " " + humanize.Name(object.Namespace, object.Name))
	}
	return names
}
