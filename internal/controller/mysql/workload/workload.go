// Package workload reads what Kubernetes runs for a MySQL cluster: its StatefulSet, pods and volume claims.
// It also leads the controllers from such an object back to its cluster.
package workload

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// OrderedStopFinalizer has a deleted cluster shrink to pod 0 before it stops. A user opts in to it.
const OrderedStopFinalizer = "percona.com/delete-mysql-pods-in-order"

// Workload is a cluster with the objects of its members.
type Workload struct {
	Cluster specs.Cluster
	// StatefulSet is nil if there is none. It may belong to something else.
	StatefulSet *appsv1.StatefulSet
	// Pods are sorted by name.
	Pods   []*corev1.Pod
	Claims []*corev1.PersistentVolumeClaim
}

// Read returns the workload of a cluster.
func Read(ctx context.Context, reader client.Reader, object *perconav1.PerconaServerMySQL) (*Workload, error) {
	cluster := specs.Cluster{PerconaServerMySQL: object}
	set, err := kube.Find[appsv1.StatefulSet](ctx, reader, cluster.Namespace, cluster.NameOf(specs.MySQL))
	if err != nil {
		return nil, err
	}
	ofMembers := []client.ListOption{client.InNamespace(cluster.Namespace), client.MatchingLabels(cluster.Selector(specs.MySQL))}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, ofMembers...); err != nil {
		return nil, err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := reader.List(ctx, &claims, ofMembers...); err != nil {
		return nil, err
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return &Workload{
		Cluster:     cluster,
		StatefulSet: set,
		Pods:        kube.Pointers(pods.Items),
		Claims:      kube.Pointers(claims.Items),
	}, nil
}

// Pod returns the pod of a member, or nil if it has none.
func (w *Workload) Pod(ordinal int) *corev1.Pod {
	name := w.Cluster.PodName(ordinal)
	for _, pod := range w.Pods {
		if pod.Name == name {
			return pod
		}
	}
	return nil
}

// NotOwned names a StatefulSet or data volume that berth did not make, and is empty if there is none.
// Percona's operator lays its data out differently, and may still be running.
func (w *Workload) NotOwned() status.Outcome {
	const advice = "was not made by berth, and is left alone: to move its data in, " +
		"make a cluster of another name with spec.follow, and then run berth promote; see docs/from-percona.md"
	if w.StatefulSet != nil && !specs.IsMadeByBerth(w.StatefulSet) {
		return status.Waiting(kube.ReasonNotOwned, "the StatefulSet %s %s", w.StatefulSet.Name, advice)
	}
	for _, claim := range w.Claims {
		_, isData := w.Cluster.Ordinal(specs.ClaimPrefix, claim.Name)
		if isData && !specs.IsMadeByBerth(claim) {
			return status.Waiting(kube.ReasonNotOwned, "the volume %s %s", claim.Name, advice)
		}
	}
	return status.Outcome{}
}

// IsOwned reports whether berth may act on the workload.
func (w *Workload) IsOwned() bool { return w.NotOwned() == status.Outcome{} }

// StopsInOrder reports whether a cluster is being deleted by shrinking it to pod 0, and then stopping that.
func StopsInOrder(cluster *perconav1.PerconaServerMySQL) bool {
	return cluster.DeletionTimestamp != nil &&
		slices.Contains(cluster.Finalizers, OrderedStopFinalizer) &&
		!slices.Contains(cluster.Finalizers, metav1.FinalizerOrphanDependents)
}
