package install

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/kube"
)

// State is how much of an install is in a namespace.
type State struct {
	// Deployment is nil once an uninstall has got that far.
	Deployment *appsv1.Deployment
	// Installed holds until an uninstall's last step, so that an interrupted one is known.
	Installed bool
}

// StateIn fails for a berth that something else has installed. With forHelm, it accepts such a one as Helm's.
func (c Cluster) StateIn(ctx context.Context, namespace string, forHelm bool) (State, error) {
	deployment, err := kube.Find[appsv1.Deployment](ctx, c.Client, namespace, name)
	if err != nil {
		return State{}, err
	}
	if deployment != nil && deployment.Labels[managedByLabel] != name && !forHelm {
		return State{}, errNotManaged(&metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{Kind: "Deployment"},
			ObjectMeta: deployment.ObjectMeta,
		})
	}
	installed, err := c.Namespace(ctx)
	if err != nil {
		return State{}, err
	}
	return State{Deployment: deployment, Installed: installed == namespace || deployment != nil}, nil
}

// Stop deletes the Deployment.
func (c Cluster) Stop(ctx context.Context, deployment *appsv1.Deployment) (apply.Result, error) {
	inBackground := client.PropagationPolicy(metav1.DeletePropagationBackground)
	err := c.Client.Delete(ctx, deployment, client.Preconditions{UID: &deployment.UID}, inBackground)
	if client.IgnoreNotFound(err) != nil {
		return apply.Result{}, err
	}
	return apply.Result{APIVersion: "apps/v1", Kind: "Deployment", Namespace: deployment.Namespace, Name: name, Action: apply.Deleted}, nil
}

// Pods names those of berth that may still run. One on a node that is lost counts only until its grace period is over.
func (c Cluster) Pods(ctx context.Context, namespace string) ([]string, error) {
	var pods corev1.PodList
	err := c.Client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{nameLabel: name})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range kube.Pointers(pods.Items) {
		hasEnded := slices.Contains([]corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase)
		if !hasEnded && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time)) {
			names = append(names, pod.Name)
		}
	}
	return names, nil
}

// DeleteLease deletes the leader's lease. It is called once the pods are gone, since they would create it again.
func (c Cluster) DeleteLease(ctx context.Context, namespace string) error {
	return client.IgnoreNotFound(c.Client.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}))
}

// DeleteAggregatedRole goes ahead of Helm, which would delete the role just after one of its parts.
// Kubernetes may then create it again.
func (c Cluster) DeleteAggregatedRole(ctx context.Context) error {
	return client.IgnoreNotFound(c.Client.Delete(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name + "-binding"}}))
}

// Uninstall removes berth's Services and permissions. The namespace, the CRDs and everything that berth made for users stay.
func (c Cluster) Uninstall(ctx context.Context, namespace string) ([]apply.Result, error) {
	// This binding marks berth as installed, so an interrupted uninstall must still have it.
	isLast := func(object manifest.Document) bool {
		return object.GetKind() == "ClusterRoleBinding" && object.GetName() == name
	}
	results, err := c.remove(ctx, namespace, func(object manifest.Document) bool { return !isLast(object) })
	if err != nil {
		return results, err
	}
	last, err := c.remove(ctx, namespace, isLast)
	return append(results, last...), err
}
