// Package sites reads the members' SiteReports, and asks their agents for new ones. The package traffic interprets the reports.
package sites

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/runtime/kube"
)

// Read returns every cluster with its report. They are shared with the cache.
func Read(ctx context.Context, reader client.Reader) (traffic.Sites, error) {
	var clusters clusterv1.ManagedClusterList
	if err := reader.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var reports berthv1.SiteReportList
	if err := reader.List(ctx, &reports, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	all := traffic.Sites{}
	for _, cluster := range kube.Pointers(clusters.Items) {
		all[cluster.Name] = traffic.Site{Cluster: cluster}
	}
	for _, siteReport := range kube.Pointers(reports.Items) {
		site, exists := all[siteReport.Name]
		// Only the report in the cluster's own namespace comes from its agent.
		if exists && siteReport.Name == siteReport.Namespace {
			site.Report = &siteReport.Spec
			all[siteReport.Name] = site
		}
	}
	return all, nil
}

// RequestReport asks the cluster's agent for a fresh SiteReport.
func RequestReport(ctx context.Context, c client.Client, clusterName string, now time.Time) error {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: clusterName}}
	return client.IgnoreNotFound(kube.Annotate(ctx, c, cluster, api.ReportRequestedAnnotation, now.UTC().Format(time.RFC3339Nano)))
}
