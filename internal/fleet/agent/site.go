package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/kube"
)

const (
	// kindsPeriod is how soon the agent notices that the member has got the kinds of gslb.
	kindsPeriod = 30 * time.Second
	sitePause   = 100 * time.Millisecond
)

// site passes a drain on to the member's gslb controller, and that controller's answers back to the hub.
type site struct {
	*session

	gslb    cache.Cache
	watched map[client.Object]bool
	// told is what the hub was last sent.
	told *berthv1.SiteReportSpec
}

func (s *session) keepSite(ctx context.Context) error {
	gslb, err := cache.New(s.config, cache.Options{Scheme: kube.Scheme, Mapper: s.member.RESTMapper(), DefaultTransform: cache.TransformStripManagedFields(), ReaderFailOnMissingInformer: true})
	if err != nil {
		return err
	}
	// It fails only if it is started twice.
	go func() { _ = gslb.Start(ctx) }()
	if !gslb.WaitForCacheSync(ctx) || !s.cached.WaitForCacheSync(ctx) {
		return nil
	}
	t := &site{session: s, gslb: gslb, watched: map[client.Object]bool{&k8gbv1.ZoneDelegation{}: false, &k8gbv1.Gslb{}: false, &legacyv1.Gslb{}: false, &ohmyglbv1.Gslb{}: false}}
	for pause(ctx, sitePause) {
		next := kindsPeriod
		if err := t.sync(ctx); err != nil {
			if next = retryPause; !kube.IsStale(err) && ctx.Err() == nil && !s.isAway.Load() {
				s.say("Its DNS cannot be reported: %v", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-s.siteDue:
		case <-time.After(next):
		}
	}
	return nil
}

func (t *site) watchKinds(ctx context.Context) error {
	changed := func(any) { wake(t.siteDue) }
	for kind, isWatched := range t.watched {
		if isWatched {
			continue
		}
		informer, err := t.gslb.GetInformer(ctx, kind)
		if meta.IsNoMatchError(err) {
			continue
		} else if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) }})
		}
		if t.watched[kind] = err == nil; err != nil {
			return err
		}
	}
	return nil
}

// each calls visit for the member's objects of the kinds that it has.
func (t *site) each(ctx context.Context, visit func(runtime.Object) error) error {
	for kind, isWatched := range t.watched {
		if !isWatched {
			continue
		}
		name, err := t.member.GroupVersionKindFor(kind)
		if err != nil {
			return err
		}
		list, err := kube.Scheme.New(name.GroupVersion().WithKind(name.Kind + "List"))
		if err == nil {
			err = t.gslb.List(ctx, list.(client.ObjectList), client.UnsafeDisableDeepCopy)
		}
		if err != nil {
			return err
		} else if err := meta.EachListItem(list, visit); err != nil {
			return err
		}
	}
	return nil
}

func (t *site) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, t.cached, "", t.credentials.Cluster)
	if err := cmp.Or(err, t.watchKinds(ctx)); err != nil || cluster == nil {
		return err
	}
	now := berthv1.SiteReportSpec{Drained: meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn) != nil, Comparison: t.comparison.Load()}
	wanted := now.Drained
	err = t.each(ctx, func(object runtime.Object) error {
		switch object := object.(type) {
		case *k8gbv1.ZoneDelegation:
			if !protocol.IsHeld(cluster) {
				return t.markZone(ctx, object.DeepCopy(), wanted)
			} else if (object.Annotations[api.DrainAnnotation] == api.DrainByHub) != wanted {
				// A drain may have begun or ended since the snapshot.
				now.Drained = !wanted
			}
		case *k8gbv1.Gslb:
			addHosts(&now, object.Status.Serving, object.Status.ServiceHealth)
		case *legacyv1.Gslb:
			addHosts(&now, object.Status.Serving, object.Status.ServiceHealth)
		case *ohmyglbv1.Gslb:
			addHosts(&now, object.Status.Serving, nil)
		}
		return nil
	})
	slices.SortFunc(now.Hosts, func(a, b k8gbv1.Answer) int { return cmp.Compare(a.Host, b.Host) })
	now.Hosts = slices.CompactFunc(now.Hosts, func(a, b k8gbv1.Answer) bool { return a.Host == b.Host })
	if t.told != nil {
		// A drain goes by the tag also when the last Gslb has left.
		now.GeoTag = cmp.Or(now.GeoTag, t.told.GeoTag)
	}
	if err != nil || equality.Semantic.DeepEqual(t.told, &now) {
		return err
	}
	return t.tell(ctx, cluster, now)
}

func (t *site) markZone(ctx context.Context, zone *k8gbv1.ZoneDelegation, drained bool) error {
	return client.IgnoreNotFound(kube.Patch(ctx, t.member, zone, func() {
		if drained {
			metav1.SetMetaDataAnnotation(&zone.ObjectMeta, api.DrainAnnotation, api.DrainByHub)
		} else if zone.Annotations[api.DrainAnnotation] == api.DrainByHub {
			delete(zone.Annotations, api.DrainAnnotation)
		}
	}))
}

func addHosts(report *berthv1.SiteReportSpec, status k8gbv1.Serving, health map[string]k8gbv1.Health) {
	report.GeoTag, report.Hosts = cmp.Or(report.GeoTag, status.GeoTag), append(report.Hosts, status.Answers...)
	if len(status.Conditions) > 0 {
		return
	}
	// k8gb serves this one. It knows no drain, which must so be seen to wait.
	for host, state := range health {
		report.Hosts = append(report.Hosts, k8gbv1.Answer{Host: host, Why: "k8gb serves it", Sites: []k8gbv1.Site{{GeoTag: status.GeoTag, Health: state, Answered: state == k8gbv1.Healthy}}})
	}
}

func (t *site) tell(ctx context.Context, cluster *clusterv1.ManagedCluster, spec berthv1.SiteReportSpec) error {
	report := &berthv1.SiteReport{
		TypeMeta: metav1.TypeMeta{APIVersion: berthv1.GroupVersion.String(), Kind: "SiteReport"}, Spec: spec,
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: cluster.Name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: clusterv1.GroupVersion.String(), Kind: "ManagedCluster", Name: cluster.Name, UID: cluster.UID},
		}},
	}
	content, err := json.Marshal(report)
	if err == nil {
		err = t.hub.Patch(ctx, &berthv1.SiteReport{ObjectMeta: report.ObjectMeta}, client.RawPatch(types.ApplyPatchType, content), client.ForceOwnership)
	}
	if err == nil {
		t.told = &spec
	}
	return err
}
