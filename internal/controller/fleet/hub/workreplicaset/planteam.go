package workreplicaset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/profiles"
	"berth.dev/berth/internal/runtime/status"
)

// planWithoutWorks is for a user who may not read the members' works. It takes each cluster that the stored set has chosen
// to have the stored template. That is so for a set that is Ready, and the plan of any other is uncertain.
func planWithoutWorks(ctx context.Context, overlay *dryrun.Overlay, set *replicaSet) (dryrun.Changes, error) {
	stored, err := kube.Find[replicaSet](ctx, overlay.Live, set.Namespace, set.Name)
	if err != nil {
		return nil, err
	}
	after := &workplan.Snapshot{Set: set}
	if err := readDecisions(ctx, overlay, after); err != nil {
		return nil, err
	}
	before := &workplan.Snapshot{Set: stored}
	if stored != nil {
		if err := readDecisions(ctx, overlay.Live, before); err != nil {
			return nil, err
		}
	}
	var changes dryrun.Changes
	if err := checkForTeam(ctx, overlay, after); err != nil {
		if _, isMistake := errors.AsType[templateError](err); !isMistake {
			return nil, err
		}
		changes.Add(setKind, set, dryrun.Fails, nil, "delivers nothing: %v", err)
		return changes, nil
	}
	compareSets(&changes, before, after, usesEditedSecret(overlay, set))
	isSettled := stored == nil || status.ConditionsOf(stored, &stored.Status.Conditions).Outcome().State == status.StateReady
	for i := range changes {
		changes[i].Uncertain = !isSettled || isUncertain(overlay, set, changes[i])
	}
	return changes, nil
}

// templateError is a mistake that would keep a set from delivering.
type templateError struct{ error }

// checkForTeam renders the template for each chosen cluster, as its ClusterProfile shows that.
func checkForTeam(ctx context.Context, overlay *dryrun.Overlay, snapshot *workplan.Snapshot) error {
	set := snapshot.Set
	if err := readSecrets(ctx, overlay, snapshot); err != nil {
		return err
	}
	template, err := worktemplate.Parse(&set.Spec.ManifestWorkTemplate, snapshot.Secrets, protocol.DeletesData(set))
	if err != nil {
		return templateError{err}
	}
	view, err := profiles.Read(ctx, overlay, set.Namespace)
	if err != nil {
		return err
	}
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	if err := overlay.List(ctx, &bindings, client.InNamespace(set.Namespace)); err != nil {
		return err
	}
	chosen := snapshot.Chosen()
	for _, cluster := range view {
		if !chosen.Has(cluster.Name) {
			continue
		}
		var bound binding.Bindings
		for _, object := range kube.Pointers(bindings.Items) {
			if slices.Contains(cluster.Sets, object.Name) {
				bound = append(bound, binding.Bound{Binding: object})
			}
		}
		if _, err := workplan.RenderFor(template, cluster, set.Namespace, bound.Limit()); err != nil {
			return templateError{fmt.Errorf("on %s, %w", cluster.Name, err)}
		}
	}
	return nil
}

func usesEditedSecret(overlay *dryrun.Overlay, set *replicaSet) bool {
	return slices.ContainsFunc(worktemplate.SecretNames(&set.Spec.ManifestWorkTemplate), func(name string) bool {
		return overlay.Has(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: name}})
	})
}

// compareSets takes snapshots that have only a set and its decisions. The earlier one's set is nil if that is new.
func compareSets(changes *dryrun.Changes, before, after *workplan.Snapshot, hasNewSecret bool) {
	set, had, has := after.Set, before.Chosen(), after.Chosen()
	if delivered := sets.List(has.Difference(had)); len(delivered) > 0 {
		changes.Add(setKind, set, dryrun.Delivers, delivered, "is delivered to %s", humanize.List(delivered))
	}
	if before.Set == nil {
		return
	}
	old, template := before.Set.Spec.ManifestWorkTemplate, set.Spec.ManifestWorkTemplate
	if updated := sets.List(has.Intersection(had)); len(updated) > 0 && (hasNewSecret || !equality.Semantic.DeepEqual(old, template)) {
		changes.Add(setKind, set, dryrun.Updates, updated, "is updated on %s", humanize.List(updated))
		notePruned(changes, setKind, set, droppedObjects(old, template))
	}
	left := sets.List(had.Difference(has))
	hasNoDestination := func(d workplan.Decision) bool { return len(d.Clusters) == 0 && !d.WantsNone() }
	switch {
	case len(left) == 0:
	case slices.ContainsFunc(after.Decisions, hasNoDestination):
		changes.Add(setKind, set, dryrun.Keeps, left,
			"stays on %s, which is no longer chosen: a Placement chooses no cluster", humanize.List(left))
	default:
		data := drain.DataOf(&workv1.ManifestWork{Spec: old}, protocol.DeletesData(set))
		noteRemoved(changes, set, left, sets.New(data...))
	}
}
