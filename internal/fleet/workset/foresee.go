package workset

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

const setKind = "ManifestWorkReplicaSet"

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
		if bySet[SetOf(work)] = append(bySet[SetOf(work)], work); !world.Has(work) {
			continue
		}
		if old, err := kube.Find[workv1.ManifestWork](ctx, world.Now, work.Namespace, work.Name); err != nil {
			return nil, err
		} else if old != nil {
			notePruned(&changes, "ManifestWork", work, objectsOf(old.Spec).Difference(objectsOf(work.Spec)))
		}
	}
	for _, set := range kube.Pointers(all.Items) {
		p := &pass{reader: world, set: set, recent: &recentWrites{}, now: time.Now()}
		if p.adopt(bySet[client.ObjectKeyFromObject(set)]); set.DeletionTimestamp == nil {
			first := len(changes)
			if err := p.foresee(ctx, &changes); err != nil {
				return nil, err
			}
			for i := first; i < len(changes); i++ {
				changes[i].Uncertain = p.isUncertain(world, changes[i])
			}
		}
	}
	return changes, nil
}

func (p *pass) foresee(ctx context.Context, changes *future.Changes) error {
	if err := p.planAll(ctx); err != nil {
		return err
	}
	var delivered, updated, removed []string
	pruned, data := sets.New[string](), sets.New[string]()
	for cluster, t := range p.targets {
		switch work := p.works[cluster]; {
		case t.spec == nil || p.mistake != nil:
		case work == nil:
			delivered = append(delivered, cluster)
		case work.Annotations[digestAnnotation] != t.digest:
			spec, err := t.spec()
			if err != nil {
				return err
			}
			updated, pruned = append(updated, cluster), pruned.Union(objectsOf(work.Spec).Difference(objectsOf(spec)))
		}
	}
	for cluster, work := range p.works {
		if work.DeletionTimestamp == nil && p.isDeselected(work) {
			removed, data = append(removed, cluster), data.Insert(drain.DataOf(work, protocol.DeletesData(p.set))...)
		}
	}
	if p.mistake != nil {
		changes.Add(setKind, p.set, future.Fails, nil, "delivers nothing: %v", p.mistake)
	}
	if slices.Sort(delivered); len(delivered) > 0 {
		changes.Add(setKind, p.set, future.Delivers, delivered, "is delivered to %s", report.Some(delivered))
	}
	if slices.Sort(updated); len(updated) > 0 {
		changes.Add(setKind, p.set, future.Updates, updated, "is updated on %s", report.Some(updated))
	}
	if slices.Sort(removed); len(removed) > 0 {
		change := changes.Add(setKind, p.set, future.Removes, removed, "is removed from %s", report.Some(removed))
		if change.Destructive = true; len(data) > 0 {
			change.Message += map[bool]string{true: ", and deletes ", false: ", and leaves "}[protocol.DeletesData(p.set)] + report.Some(sets.List(data))
		}
	}
	notePruned(changes, setKind, p.set, pruned)
	return nil
}

// isUncertain is true after a Placement that is, and for a removal that a drain may hold.
func (p *pass) isUncertain(world *future.World, change future.Change) bool {
	return slices.ContainsFunc(p.set.Spec.PlacementRefs, func(ref workv1alpha1.LocalPlacementReference) bool {
		return world.Doubts.Has(report.Ref{Kind: "Placement", Namespace: p.set.Namespace, Name: ref.Name})
	}) || change.Action == future.Removes && slices.ContainsFunc(change.Targets, func(cluster string) bool {
		return world.Doubts.Has(report.Ref{Kind: "ManagedCluster", Name: cluster})
	})
}

func notePruned(changes *future.Changes, kind string, owner metav1.Object, objects sets.Set[string]) {
	if names := sets.List(objects); len(names) > 0 {
		changes.Add(kind, owner, future.Prunes, names, "drops %s%s", report.Some(names), map[bool]string{true: ", and may delete data"}[protocol.DeletesData(owner)]).Destructive = true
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
