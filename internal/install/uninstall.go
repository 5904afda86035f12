package install

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/apply"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/manifest"
)

// Uninstall removes berth's pods and permissions. The namespace, the CRDs and everything that berth made for users stay.
func (c Cluster) Uninstall(ctx context.Context, namespace string) ([]apply.Result, error) {
	if deployment, err := kube.Find[appsv1.Deployment](ctx, c.Client, namespace, name); err != nil {
		return nil, err
	} else if deployment != nil && deployment.Labels[managedByLabel] != name {
		return nil, notOurs(&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "Deployment"}, ObjectMeta: deployment.ObjectMeta})
	}
	if installed, err := c.Namespace(ctx); err != nil || (installed != "" && installed != namespace) {
		return nil, err
	}
	results, err := c.remove(ctx, namespace, func(manifest.Document) bool { return true })
	if err == nil && len(results) > 0 {
		err = c.Client.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	}
	return results, client.IgnoreNotFound(err)
}
