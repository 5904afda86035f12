package sitesync

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
)

// writeReport replaces the spec of the cluster's SiteReport, which it creates if there is none.
func writeReport(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster, spec berthv1.SiteReportSpec) error {
	err := replaceSpec(ctx, hub, cluster.Name, spec)
	if !apierrors.IsNotFound(err) {
		return err
	}
	if err := createEmptyReport(ctx, hub, cluster); err != nil {
		return err
	}
	return replaceSpec(ctx, hub, cluster.Name, spec)
}

// replaceSpec uses no server-side apply, since an older hub would then refuse the fields that it does not know.
func replaceSpec(ctx context.Context, hub client.Client, cluster string, spec berthv1.SiteReportSpec) error {
	content, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec","value":%s}]`, content)
	report := &berthv1.SiteReport{ObjectMeta: metav1.ObjectMeta{Namespace: cluster, Name: cluster}}
	return hub.Patch(ctx, report, client.RawPatch(types.JSONPatchType, patch))
}

// createEmptyReport uses server-side apply, since a right that is limited to one name allows no other way to create an object.
func createEmptyReport(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster) error {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "ManagedCluster", Name: cluster.Name, UID: cluster.UID}
	empty := &berthv1.SiteReport{
		TypeMeta:   metav1.TypeMeta{APIVersion: berthv1.GroupVersion.String(), Kind: "SiteReport"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: cluster.Name, OwnerReferences: []metav1.OwnerReference{owner}},
	}
	content, err := json.Marshal(empty)
	if err != nil {
		return err
	}
	return hub.Patch(ctx, empty, client.RawPatch(types.ApplyPatchType, content), client.ForceOwnership)
}
