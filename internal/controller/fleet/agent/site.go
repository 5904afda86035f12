package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// kindsPeriod is how soon the agent notices that the member has got the kinds of gslb.
	kindsPeriod = 30 * time.Second
	sitePause   = 100 * time.Millisecond
	// missedReports is how often in a row a report must fail before the hub is told that the one it has is stale.
	missedReports = 3
)

// site passes drains and moves on to the member's gslb controller, and that controller's answers back to the hub.
type site struct {
	*session

	reader *siteReader
	// told is what the hub was last sent.
	told *berthv1.SiteReportSpec
}

func (s *session) keepSite(ctx context.Context) error {
	reader, err := s.newSiteReader(ctx)
	if reader == nil {
		return err
	}
	t, misses := &site{session: s, reader: reader}, 0
	for pause(ctx, sitePause) {
		next := kindsPeriod
		if err := t.sync(ctx); err == nil {
			misses = 0
			s.setSiteFault("")
		} else {
			next, misses = retryPause, misses+1
			if misses >= missedReports && ctx.Err() == nil && !s.isAway.Load() {
				s.say("Its DNS cannot be reported: %v", err)
				s.setSiteFault(fmt.Sprint("its agent cannot write it: ", err))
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

func (s *session) setSiteFault(fault string) {
	if old := s.siteFault.Swap(&fault); old == nil || *old != fault {
		wake(s.reportDue)
	}
}

// describeSite leaves the condition as it is until the session has tried to report.
func (s *session) describeSite(conditions status.Conditions) {
	switch fault := s.siteFault.Load(); {
	case fault == nil:
	case *fault == "":
		conditions.Set(api.ConditionSiteReported, true, "Reported", "its SiteReport is current")
	default:
		conditions.Set(api.ConditionSiteReported, false, "ReportFailed", *fault)
	}
}

func (t *site) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	// The request is read first, so that all else is at least as new.
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, t.cached, "", t.credentials.Cluster)
	if cluster == nil {
		return cmp.Or(err, kube.ErrStale)
	}
	seen, err := t.reader.read(ctx)
	if err != nil {
		return err
	}
	isDrained := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn) != nil
	spec := berthv1.SiteReportSpec{
		Drained:     isDrained,
		RequestedAt: cluster.Annotations[api.ReportRequestedAnnotation],
		Incomplete:  seen.gap(),
		Comparison:  t.comparison.Load(),
	}
	if !protocol.IsHeld(cluster) {
		if err := t.mark(ctx, seen, isDrained); err != nil {
			return err
		}
	} else if slices.ContainsFunc(seen.zones, func(zone *k8gbv1.ZoneDelegation) bool { return isDrainedByHub(zone) != isDrained }) {
		// A drain may have begun or ended since the snapshot.
		spec.Drained = !isDrained
	}
	sitereport.Fill(&spec, seen.gslbs, seen.works, seen.selectors)
	if t.told != nil {
		// A drain goes by the tag also when the last Gslb has left.
		spec.GeoTag = cmp.Or(spec.GeoTag, t.told.GeoTag)
	}
	spec = sitereport.Fit(spec)
	if equality.Semantic.DeepEqual(t.told, &spec) {
		return nil
	}
	return t.tell(ctx, cluster, spec)
}

// gap names the Gslbs of which nothing current is known. Without a zone that berth serves, none has a status to wait for.
func (s *siteState) gap() string {
	if !slices.ContainsFunc(s.zones, func(zone *k8gbv1.ZoneDelegation) bool { return len(zone.Status.Conditions) > 0 }) {
		return ""
	}
	var names []string
	for _, g := range s.gslbs {
		if g.IsUnknown() {
			names = append(names, humanize.Name(g.GetNamespace(), g.GetName()))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "its gslb controller has not written the status of the Gslb " + humanize.List(names)
}

func isDrainedByHub(zone *k8gbv1.ZoneDelegation) bool {
	return zone.Annotations[api.DrainAnnotation] == api.DrainByHub
}

// mark takes the site out of its zones for a drain, and out of the hosts whose works have been replaced.
func (t *site) mark(ctx context.Context, seen *siteState, isDrained bool) (failure error) {
	for _, zone := range seen.zones {
		if isDrained {
			failure = cmp.Or(failure, t.annotate(ctx, zone, api.DrainAnnotation, api.DrainByHub))
		} else if isDrainedByHub(zone) {
			failure = cmp.Or(failure, t.annotate(ctx, zone, api.DrainAnnotation, ""))
		}
	}
	for _, g := range seen.gslbs {
		leaving := sets.New[string]()
		for _, work := range seen.replaced {
			leaving.Insert(seen.works[work].HostsOf(g, seen.selectors)...)
		}
		failure = cmp.Or(failure, t.annotate(ctx, g.Object.(client.Object), api.LeavingHostsAnnotation, strings.Join(sets.List(leaving), ",")))
	}
	return failure
}

// annotate takes an object of the cache. With no value it removes the annotation.
func (t *site) annotate(ctx context.Context, cached client.Object, key, value string) error {
	if cached.GetAnnotations()[key] == value {
		return nil
	}
	object := cached.DeepCopyObject().(client.Object)
	annotations := objectmeta.Merged(object.GetAnnotations(), map[string]string{key: value})
	if value == "" {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
	return client.IgnoreNotFound(t.member.Patch(ctx, object, client.MergeFrom(cached)))
}

// tell replaces the report. It does not apply it, since an older hub would then refuse the fields that it does not know.
func (t *site) tell(ctx context.Context, cluster *clusterv1.ManagedCluster, spec berthv1.SiteReportSpec) error {
	content, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec","value":%s}]`, content)
	replace := func() error {
		stored := &berthv1.SiteReport{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: cluster.Name}}
		return t.hub.Patch(ctx, stored, client.RawPatch(types.JSONPatchType, patch))
	}
	err = replace()
	if apierrors.IsNotFound(err) {
		err = t.createReport(ctx, cluster)
		if err == nil {
			err = replace()
		}
	}
	if err == nil {
		t.told = &spec
	}
	return err
}

// createReport applies an empty one, since a right that is limited to one name allows no other way to create it.
func (t *site) createReport(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "ManagedCluster", Name: cluster.Name, UID: cluster.UID}
	empty := &berthv1.SiteReport{
		TypeMeta:   metav1.TypeMeta{APIVersion: berthv1.GroupVersion.String(), Kind: "SiteReport"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: cluster.Name, OwnerReferences: []metav1.OwnerReference{owner}},
	}
	content, err := json.Marshal(empty)
	if err != nil {
		return err
	}
	return t.hub.Patch(ctx, empty, client.RawPatch(types.ApplyPatchType, content), client.ForceOwnership)
}
