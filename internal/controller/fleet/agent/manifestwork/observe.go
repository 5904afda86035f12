package manifestwork

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// removalPass reads how some or all of a work's objects stand, and acts on that reading.
type removalPass struct {
	*survey

	name string
	// work is nil if it is gone from the hub.
	work  *workv1.ManifestWork
	going []entry
	live  map[identity]*unstructured.Unstructured
}

// observe goes on past an object that cannot be read, and returns the worst error.
func (p *removalPass) observe(ctx context.Context, entries []entry) (objects []removal.Object, failure error) {
	p.live = map[identity]*unstructured.Unstructured{}
	// This comes first: a work that is applied meanwhile has then left its markers.
	wanted, wantedErr := p.wantedByOthers(ctx)
	for _, e := range entries {
		object, err := removal.Object{}, wantedErr
		if err == nil {
			object, err = p.observeOne(ctx, e, wanted)
		}
		if err != nil {
			object = removal.Object{AppliedManifestResourceMeta: e, Unread: true}
			failure = kube.MoreSevere(failure, fmt.Errorf("%s: %w", describe(e.ResourceIdentifier), err))
		}
		objects = append(objects, object)
	}
	return objects, failure
}

func (p *removalPass) observeOne(ctx context.Context, e entry, wanted []wantedObject) (o removal.Object, _ error) {
	live, err := find(ctx, p.Member, &e)
	o.AppliedManifestResourceMeta = e
	if live == nil {
		return o, err
	}
	id := e.ResourceIdentifier
	p.live[id] = live
	own, rivals := markersOn(live, p.markerKey(p.name))
	// The markers of a hub that the cluster has left hold nothing.
	maps.DeleteFunc(rivals, func(key string, rival marker) bool { return key != p.markerKey(rival.Work) })
	o.Exists, o.Deleting, o.Marked, o.Shared = true, live.GetDeletionTimestamp() != nil, own != nil, len(rivals) > 0
	if at := slices.IndexFunc(wanted, func(w wantedObject) bool { return w.id == id || removal.Contains(id, w.id) }); at >= 0 {
		o.WantedBy = wanted[at].work
	}
	o.Orphaned = own != nil && own.Orphan || p.work != nil && isOrphaned(p.work, id)
	o.Controlled, o.Left = metav1.GetControllerOf(live) != nil, live.GetAnnotations()[api.LeftByAnnotation] != ""
	if !o.MayDelete() {
		return o, nil
	}
	if p.work != nil && protocol.DeletesData(p.work) {
		o.HoldsData, err = p.holdsAnothersData(ctx, p.name, id, live)
	} else {
		o.HoldsData, err = p.isAtStake(ctx, id, live)
	}
	if err == nil && removal.IsContainer(id) {
		o.HoldsOrphans, o.HoldsOthers, err = p.recordedIn(ctx, id)
	}
	return o, err
}

type wantedObject struct {
	id   identity
	work string
}

// wantedByOthers returns the objects of the works that are not applied as they are now. One that was just renamed is such a work.
func (p *removalPass) wantedByOthers(ctx context.Context) (wanted []wantedObject, _ error) {
	var works workv1.ManifestWorkList
	err := p.Works.List(ctx, &works, client.InNamespace(p.Cluster), client.UnsafeDisableDeepCopy)
	for _, work := range kube.Pointers(works.Items) {
		applied := status.ConditionsOf(work, &work.Status.Conditions).Current(workv1.WorkApplied)
		if work.Name == p.name || work.DeletionTimestamp != nil || applied != nil && applied.Status == metav1.ConditionTrue {
			continue
		}
		for _, it := range p.itemsOf(work) {
			if it.fault == nil && it.strategy() != workv1.UpdateStrategyTypeReadOnly {
				wanted = append(wanted, wantedObject{it.ResourceIdentifier, work.Name})
			}
		}
	}
	return wanted, err
}

// recordedIn finds what the records say that a namespace or a CRD holds.
func (p *removalPass) recordedIn(ctx context.Context, container identity) (orphans, others bool, _ error) {
	var records workv1.AppliedManifestWorkList
	if err := p.Member.List(ctx, &records); err != nil {
		return false, false, err
	}
	for _, record := range kube.Pointers(records.Items) {
		for _, e := range record.Status.AppliedResources {
			switch {
			case !removal.Contains(container, e.ResourceIdentifier) || record.Name == leftRecord:
			case record.Name == orphanRecord:
				live, err := find(ctx, p.Member, &e)
				if err != nil {
					return false, false, err
				}
				orphans = orphans || live != nil && live.GetDeletionTimestamp() == nil
			case record.Name == p.recordName(p.name):
				others = others || !contains(p.going, e)
			default:
				others = others || record.Spec.HubHash == p.HubHash
			}
		}
	}
	return orphans, others, nil
}

// find reads an object at any version that is still served, and sets that in the entry.
func find(ctx context.Context, member client.Client, e *entry) (*unstructured.Unstructured, error) {
	kinds, err := member.RESTMapper().KindsFor(schema.GroupVersionResource{Group: e.Group, Resource: e.Resource})
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	for _, kind := range slices.DeleteFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.Group != e.Group }) {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		if err := member.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: e.Name}, object); err == nil {
			e.Version = kind.Version
			return object, nil
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return nil, err
}
