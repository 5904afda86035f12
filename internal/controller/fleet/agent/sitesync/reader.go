package sitesync

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/informer"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// watchedKind is a kind on the member. Its two objects are empty, and only give the types.
type watchedKind struct {
	object client.Object
	list   client.ObjectList
}

var (
	dnsKinds = []watchedKind{
		{object: &k8gbv1.ZoneDelegation{}, list: &k8gbv1.ZoneDelegationList{}},
		{object: &k8gbv1.Gslb{}, list: &k8gbv1.GslbList{}},
		{object: &legacyv1.Gslb{}, list: &legacyv1.GslbList{}},
		{object: &ohmyglbv1.Gslb{}, list: &ohmyglbv1.GslbList{}},
	}
	serviceKind = watchedKind{object: &corev1.Service{}, list: &corev1.ServiceList{}}
)

// reader takes snapshots of the member's DNS objects and the hub's works, and calls changed when any of those changes.
type reader struct {
	cluster     string
	hubCache    cache.Cache
	memberCache cache.Cache
	changed     func()

	watched sets.Set[watchedKind]
	// contents saves parsing every work for each report.
	contents map[workVersion]sitereport.Contents
}

type workVersion struct {
	uid        types.UID
	generation int64
}

func newReader(cluster string, hubCache, memberCache cache.Cache, changed func()) *reader {
	return &reader{cluster: cluster, hubCache: hubCache, memberCache: memberCache, changed: changed, watched: sets.New[watchedKind]()}
}

// watchWorks passes over changes of a work's status, which are frequent and say nothing about DNS.
func (r *reader) watchWorks(ctx context.Context) error {
	works, err := r.hubCache.GetInformer(ctx, &workv1.ManifestWork{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	_, err = works.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { r.changed() },
		DeleteFunc: func(any) { r.changed() },
		UpdateFunc: func(oldObject, newObject any) {
			before := oldObject.(*workv1.ManifestWork)
			after := newObject.(*workv1.ManifestWork)
			if before.Generation != after.Generation || protocol.IsReplaced(before) != protocol.IsReplaced(after) {
				r.changed()
			}
		},
	})
	return err
}

// read returns a snapshot whose objects are the cache's, and must not be edited.
func (r *reader) read(ctx context.Context) (*sitereport.Site, error) {
	site := &sitereport.Site{Selectors: sitereport.Selectors{}, Works: map[string]sitereport.Contents{}}
	for _, kind := range dnsKinds {
		if err := r.readKind(ctx, kind, site); err != nil {
			return nil, err
		}
	}
	if len(site.Gslbs) == 0 {
		return site, nil
	}
	slices.SortStableFunc(site.Gslbs, objectmeta.OlderFirst)
	if err := r.readKind(ctx, serviceKind, site); err != nil {
		return nil, err
	}
	if err := r.readWorks(ctx, site); err != nil {
		return nil, err
	}
	return site, nil
}

// readKind adds the member's objects of a kind to the snapshot, if the member has that kind.
func (r *reader) readKind(ctx context.Context, kind watchedKind, site *sitereport.Site) error {
	err := r.ensureWatched(ctx, kind)
	if meta.IsNoMatchError(err) {
		return nil
	}
	if err != nil {
		return err
	}
	list := kind.list.DeepCopyObject().(client.ObjectList)
	if err := r.memberCache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	return meta.EachListItem(list, func(object runtime.Object) error {
		addObject(site, object)
		return nil
	})
}

func (r *reader) ensureWatched(ctx context.Context, kind watchedKind) error {
	if r.watched.Has(kind) {
		return nil
	}
	objects, err := r.memberCache.GetInformer(ctx, kind.object)
	if err != nil {
		return err
	}
	if _, err := objects.AddEventHandler(informer.OnChange(func(client.ObjectKey) { r.changed() })); err != nil {
		return err
	}
	r.watched.Insert(kind)
	return nil
}

func addObject(site *sitereport.Site, object runtime.Object) {
	switch object := object.(type) {
	case *k8gbv1.ZoneDelegation:
		site.Zones = append(site.Zones, object)
	case *k8gbv1.Gslb:
		site.Gslbs = append(site.Gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving, Health: object.Status.ServiceHealth})
	case *legacyv1.Gslb:
		site.Gslbs = append(site.Gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving, Health: object.Status.ServiceHealth})
	case *ohmyglbv1.Gslb:
		site.Gslbs = append(site.Gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving})
	case *corev1.Service:
		site.Selectors[client.ObjectKeyFromObject(object)] = object.Spec.Selector
	}
}

func (r *reader) readWorks(ctx context.Context, site *sitereport.Site) error {
	var works workv1.ManifestWorkList
	if err := r.hubCache.List(ctx, &works, client.InNamespace(r.cluster), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	current := map[workVersion]sitereport.Contents{}
	for _, work := range kube.Pointers(works.Items) {
		key := workVersion{uid: work.UID, generation: work.Generation}
		contents, isKnown := r.contents[key]
		if !isKnown {
			contents = sitereport.ContentsOf(work)
		}
		current[key] = contents
		site.Works[work.Name] = contents
		if protocol.IsReplaced(work) {
			site.Replaced = append(site.Replaced, work.Name)
		}
	}
	r.contents = current
	return nil
}
