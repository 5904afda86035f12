package workreplicaset

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
)

// Scheduler returns the clusters that a Placement will have once its decisions have caught up with the reader.
type Scheduler func(context.Context, client.Reader, *clusterv1beta1.Placement) (sets.Set[string], error)

// readSnapshot takes the set's works, and its record or nil. What it returns is shared with the cache.
func readSnapshot(ctx context.Context, reader client.Reader, set *workSet, works []*workv1.ManifestWork, record *berthv1.RolloutRecord,
) (*workplan.Snapshot, error) {
	s := &workplan.Snapshot{
		Set: set, Works: works, Clusters: map[string]*clusterv1.ManagedCluster{}, Namespaces: sets.New[string](), Now: time.Now(),
	}
	// An earlier set of the same name may have left its record.
	if record != nil && !slices.ContainsFunc(record.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID != set.UID }) {
		s.Record = &record.Spec
	}
	for _, ref := range set.Spec.PlacementRefs {
		choice, err := readChoice(ctx, reader, set.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		s.Choices = append(s.Choices, choice)
	}
	chosen := s.Chosen()
	for name := range chosen {
		cluster, key := &clusterv1.ManagedCluster{}, client.ObjectKey{Name: name}
		err := reader.Get(ctx, key, cluster, client.UnsafeDisableDeepCopy)
		if err == nil {
			s.Clusters[name] = cluster
			err = reader.Get(ctx, key, &corev1.Namespace{}, client.UnsafeDisableDeepCopy)
		}
		if err == nil {
			s.Namespaces.Insert(name)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(works, func(work *workv1.ManifestWork) bool { return !chosen.Has(work.Namespace) }) {
		return s, nil
	}
	var err error
	s.Sites, err = ReadSites(ctx, reader)
	for _, work := range works {
		if site, exists := s.Sites[work.Namespace]; exists {
			s.Clusters[work.Namespace] = site.Cluster
		}
	}
	return s, err
}

// ReadSites returns every cluster with its report. They are shared with the cache.
func ReadSites(ctx context.Context, reader client.Reader) (traffic.Sites, error) {
	var clusters clusterv1.ManagedClusterList
	var reports berthv1.SiteReportList
	for _, list := range []client.ObjectList{&clusters, &reports} {
		if err := reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	sites := traffic.Sites{}
	for _, cluster := range kube.Pointers(clusters.Items) {
		sites[cluster.Name] = traffic.Site{Cluster: cluster}
	}
	for _, report := range kube.Pointers(reports.Items) {
		if site, exists := sites[report.Name]; exists && report.Name == report.Namespace {
			sites[report.Name] = traffic.Site{Cluster: site.Cluster, Report: &report.Spec}
		}
	}
	return sites, nil
}

// plan asks the scheduler before it takes a copy away, since a cluster that has just returned is not yet in the decisions.
func plan(ctx context.Context, reader client.Reader, scheduler Scheduler, s *workplan.Snapshot) (workplan.Plan, error) {
	if first := workplan.Next(s); !first.Retires() {
		return first, nil
	}
	for _, choice := range s.Choices {
		if choice.Placement == nil {
			continue
		}
		clusters, err := scheduler(ctx, reader, choice.Placement)
		if err != nil {
			return workplan.Plan{}, err
		}
		s.Upcoming = clusters.Union(s.Upcoming)
	}
	return workplan.Next(s), nil
}
