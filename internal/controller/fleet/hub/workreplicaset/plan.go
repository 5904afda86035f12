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
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// affectingKinds are the kinds whose edits can change what is delivered.
var affectingKinds = []string{
	setKind, "ManifestWork", "Placement", "ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "AddOnPlacementScore",
	"Secret",
}

// Plan says, for a dry run, what each set's rollout would do by its end, and what edited works would drop.
// It runs after the Placements are planned.
func Plan(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	if overlay.Edits(affectingKinds...) == 0 {
		return nil, nil
	}
	var replicaSets workv1alpha1.ManifestWorkReplicaSetList
	var works workv1.ManifestWorkList
	if err := overlay.List(ctx, &replicaSets); err != nil {
		return nil, err
	}
	seesAllWorks, err := overlay.ListAllowed(ctx, &works)
	if err != nil {
		return nil, err
	}
	var changes dryrun.Changes
	worksBySet := map[client.ObjectKey][]*workv1.ManifestWork{}
	for _, work := range kube.Pointers(works.Items) {
		key := protocol.SetOf(work)
		worksBySet[key] = append(worksBySet[key], work)
		if err := planWork(ctx, overlay, &changes, work); err != nil {
			return nil, err
		}
	}
	for _, set := range kube.Pointers(replicaSets.Items) {
		if set.DeletionTimestamp != nil {
			continue
		}
		var setChanges dryrun.Changes
		if seesAllWorks {
			setChanges, err = planSet(ctx, overlay, set, worksBySet[client.ObjectKeyFromObject(set)])
		} else {
			setChanges, err = planWithoutWorks(ctx, overlay, set)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, setChanges...)
	}
	return changes, nil
}

// planWork notes the objects that an edit of the work would drop.
func planWork(ctx context.Context, overlay *dryrun.Overlay, changes *dryrun.Changes, work *workv1.ManifestWork) error {
	if !overlay.Has(work) {
		return nil
	}
	stored, err := kube.Find[workv1.ManifestWork](ctx, overlay.Live, work.Namespace, work.Name)
	if err != nil || stored == nil {
		return err
	}
	notePruned(changes, "ManifestWork", work, droppedObjects(stored.Spec, work.Spec))
	return nil
}

func planSet(ctx context.Context, overlay *dryrun.Overlay, set *replicaSet, works []*workv1.ManifestWork) (dryrun.Changes, error) {
	snapshot, err := readStoredSnapshot(ctx, overlay, set, works)
	if err != nil {
		return nil, err
	}
	plan := workplan.Next(snapshot)
	var changes dryrun.Changes
	if err := noteDeliveries(&changes, set, plan); err != nil {
		return nil, err
	}
	noteRemovals(&changes, snapshot, plan)
	for i := range changes {
		changes[i].Uncertain = isUncertain(overlay, set, changes[i])
	}
	return changes, nil
}

func noteDeliveries(changes *dryrun.Changes, set *replicaSet, plan workplan.Plan) error {
	var delivered, updated, failed []string
	var whyFailed string
	pruned := sets.New[string]()
	for _, target := range plan.Targets {
		if target.State == rollout.Failed && !target.IsUpdated() && target.Desired == nil && plan.SpecError == nil {
			failed, whyFailed = append(failed, target.Name), target.Message
		}
		if target.Desired == nil {
			continue
		}
		if target.Work == nil {
			delivered = append(delivered, target.Name)
			continue
		}
		spec, err := target.Desired.Spec()
		if err != nil {
			return err
		}
		updated = append(updated, target.Name)
		pruned = pruned.Union(droppedObjects(target.Work.Spec, spec))
	}
	if plan.SpecError != nil {
		changes.Add(setKind, set, dryrun.Fails, nil, "delivers nothing: %v", plan.SpecError)
	}
	if len(failed) > 0 {
		changes.Add(setKind, set, dryrun.Fails, failed, "delivers nothing to %s: %s", humanize.List(failed), whyFailed)
	}
	if len(delivered) > 0 {
		change := changes.Add(setKind, set, dryrun.Delivers, delivered, "is delivered to %s", humanize.List(delivered))
		if plan.HaltMessage != "" {
			change.Message += ", with its last good template, since its rollout is halted"
		}
	}
	if len(updated) > 0 {
		changes.Add(setKind, set, dryrun.Updates, updated, "is updated on %s", humanize.List(updated))
	}
	notePruned(changes, setKind, set, pruned)
	return nil
}

func noteRemovals(changes *dryrun.Changes, snapshot *workplan.Snapshot, plan workplan.Plan) {
	set := snapshot.Set
	var removed, kept []string
	var whyKept string
	data := sets.New[string]()
	for _, removal := range plan.Removals {
		storedPhase, _ := protocol.PhaseOf(removal.Work)
		isUnchanged := removal.Phase == storedPhase && !removal.Deletes
		if removal.Work.DeletionTimestamp != nil || isUnchanged {
			// It is under way, or held, whatever is applied.
			continue
		}
		if removal.Phase == protocol.Kept && !removal.Deletes && !isForcedLastCopy(snapshot, removal) {
			kept = append(kept, removal.Cluster)
			whyKept = removal.Message
			continue
		}
		removed = append(removed, removal.Cluster)
		data.Insert(drain.DataOf(removal.Work, protocol.DeletesData(set))...)
	}
	if len(kept) > 0 {
		changes.Add(setKind, set, dryrun.Keeps, kept, "stays on %s, which is no longer chosen: %s", humanize.List(kept), whyKept)
	}
	if len(removed) > 0 {
		noteRemoved(changes, set, removed, data)
	}
}

func noteRemoved(changes *dryrun.Changes, set *replicaSet, removed []string, data sets.Set[string]) {
	change := changes.Add(setKind, set, dryrun.Removes, removed, "is removed from %s", humanize.List(removed))
	change.Destructive = true
	if len(data) > 0 && protocol.DeletesData(set) {
		change.Message += ", and deletes " + humanize.List(sets.List(data))
	} else if len(data) > 0 {
		change.Message += ", and leaves " + humanize.List(sets.List(data))
	}
}

// isForcedLastCopy reports whether a forced drain will remove a last copy once the site is out of DNS.
func isForcedLastCopy(snapshot *workplan.Snapshot, removal *workplan.Removal) bool {
	_, forced := drain.IsRequested(snapshot.Clusters[removal.Cluster])
	return forced && removal.Reason == workplan.ReasonLastCopy
}

// isUncertain reports whether a change follows from a Placement that is uncertain, or is a removal that a drain may hold up.
func isUncertain(overlay *dryrun.Overlay, set *replicaSet, change dryrun.Change) bool {
	for _, ref := range set.Spec.PlacementRefs {
		if overlay.Uncertain.Has(report.Ref{Kind: "Placement", Namespace: set.Namespace, Name: ref.Name}) {
			return true
		}
	}
	return change.Action == dryrun.Removes && slices.ContainsFunc(change.Targets, func(cluster string) bool {
		return overlay.Uncertain.Has(report.Ref{Kind: "ManagedCluster", Name: cluster})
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

func droppedObjects(before, after workv1.ManifestWorkSpec) sets.Set[string] {
	return objectsOf(before).Difference(objectsOf(after))
}

func objectsOf(spec workv1.ManifestWorkSpec) sets.Set[string] {
	names := sets.New[string]()
	objects, _ := protocol.ObjectsOf(&spec)
	for _, object := range objects {
		names.Insert(object.Kind + " " + humanize.Name(object.Namespace, object.Name))
	}
	return names
}
