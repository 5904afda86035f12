package agent

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// siteState is what a report is made from. Its objects are the cache's.
type siteState struct {
	zones []*k8gbv1.ZoneDelegation
	gslbs []sitereport.Gslb
	// The rest is read only if there is a Gslb. replaced names the works whose traffic is to leave.
	selectors sitereport.Selectors
	works     map[string]sitereport.Contents
	replaced  []string
}

// siteReader follows the member's DNS objects, of the kinds that it has, and the hub's works.
type siteReader struct {
	*session

	objects cache.Cache
	watched map[client.Object]bool
	// contents spares parsing every work for each report.
	contents map[workVersion]sitereport.Contents
}

type workVersion struct {
	uid        types.UID
	generation int64
}

var (
	dnsKinds    = []client.Object{&k8gbv1.ZoneDelegation{}, &k8gbv1.Gslb{}, &legacyv1.Gslb{}, &ohmyglbv1.Gslb{}}
	serviceKind = &corev1.Service{}
)

// newSiteReader returns nil with no error if the context has ended.
func (s *session) newSiteReader(ctx context.Context) (*siteReader, error) {
	objects, err := cache.New(s.config, cache.Options{
		Scheme: kube.Scheme, Mapper: s.member.RESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(), ReaderFailOnMissingInformer: true,
	})
	if err != nil {
		return nil, err
	}
	// It fails only if it is started twice.
	go func() { _ = objects.Start(ctx) }()
	if !objects.WaitForCacheSync(ctx) || !s.cached.WaitForCacheSync(ctx) {
		return nil, nil
	}
	works, err := s.cached.GetInformer(ctx, &workv1.ManifestWork{}, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	changed := func(any) { wake(s.siteDue) }
	updated := func(before, after any) {
		old, work := before.(*workv1.ManifestWork), after.(*workv1.ManifestWork)
		if old.Generation != work.Generation || protocol.IsReplaced(old) != protocol.IsReplaced(work) {
			changed(work)
		}
	}
	_, err = works.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: updated})
	if err != nil {
		return nil, err
	}
	return &siteReader{session: s, objects: objects, watched: map[client.Object]bool{}}, nil
}

// each calls visit for the member's objects of a kind, if it has that. It watches the kind from then on.
func (r *siteReader) each(ctx context.Context, kind client.Object, visit func(runtime.Object)) error {
	if !r.watched[kind] {
		informer, err := r.objects.GetInformer(ctx, kind)
		if meta.IsNoMatchError(err) {
			return nil
		} else if err != nil {
			return err
		}
		changed := func(any) { wake(r.siteDue) }
		handler := toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(any, any) { changed(nil) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		r.watched[kind] = true
	}
	name, err := r.member.GroupVersionKindFor(kind)
	if err != nil {
		return err
	}
	list, err := kube.Scheme.New(name.GroupVersion().WithKind(name.Kind + "List"))
	if err != nil {
		return err
	}
	if err := r.objects.List(ctx, list.(client.ObjectList), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	return meta.EachListItem(list, func(object runtime.Object) error {
		visit(object)
		return nil
	})
}

func (r *siteReader) read(ctx context.Context) (*siteState, error) {
	s := &siteState{selectors: sitereport.Selectors{}, works: map[string]sitereport.Contents{}}
	for _, kind := range dnsKinds {
		if err := r.each(ctx, kind, s.add); err != nil {
			return nil, err
		}
	}
	if len(s.gslbs) == 0 {
		return s, nil
	}
	slices.SortStableFunc(s.gslbs, objectmeta.OlderFirst)
	if err := r.each(ctx, serviceKind, s.add); err != nil {
		return nil, err
	}
	var works workv1.ManifestWorkList
	if err := r.cached.List(ctx, &works, client.InNamespace(r.credentials.Cluster), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	parsed := map[workVersion]sitereport.Contents{}
	for _, work := range kube.Pointers(works.Items) {
		version := workVersion{work.UID, work.Generation}
		contents, isKnown := r.contents[version]
		if !isKnown {
			contents = sitereport.ContentsOf(work)
		}
		parsed[version], s.works[work.Name] = contents, contents
		if protocol.IsReplaced(work) {
			s.replaced = append(s.replaced, work.Name)
		}
	}
	r.contents = parsed
	return s, nil
}

func (s *siteState) add(object runtime.Object) {
	switch object := object.(type) {
	case *k8gbv1.ZoneDelegation:
		s.zones = append(s.zones, object)
	case *k8gbv1.Gslb:
		s.gslbs = append(s.gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving, Health: object.Status.ServiceHealth})
	case *legacyv1.Gslb:
		s.gslbs = append(s.gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving, Health: object.Status.ServiceHealth})
	case *ohmyglbv1.Gslb:
		s.gslbs = append(s.gslbs, sitereport.Gslb{Object: object, Status: &object.Status.Serving})
	case *corev1.Service:
		s.selectors[client.ObjectKeyFromObject(object)] = object.Spec.Selector
	}
}
