package resources

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// A user opts in to these finalizers, and to workload.OrderedStopFinalizer. berth only ever removes them.
const (
	tlsFinalizer     = "percona.com/delete-ssl"
	volumesFinalizer = "percona.com/delete-mysql-pvc"
)

// orderedStopTimeout bounds the wait for a cluster that is in no state to stop in order.
const orderedStopTimeout = 3 * time.Minute

// finalize removes the finalizers itself, since they are three that users add. So it may return nil while it is not done.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, cluster *perconav1.PerconaServerMySQL) error {
	w, err := workload.Read(ctx, r.client, cluster)
	if err != nil {
		return err
	}
	pass.RequeueAfter(pollPeriod)
	termRecord, err := record.Find(ctx, r.client, w.Cluster)
	if err != nil && !errors.Is(err, kube.ErrNotOwned) {
		return err
	}
	if termRecord.BelongsTo(w.Cluster) && isStoppingInOrder(w, pass.Now()) {
		// The replication controller shrinks the term, and the StatefulSet follows it.
		replicas := int32(termRecord.Replicas(w.Cluster))
		return kube.Patch(ctx, r.client, w.StatefulSet, func() { w.StatefulSet.Spec.Replicas = &replicas })
	}
	var stored corev1.SecretList
	err = r.client.List(ctx, &stored, client.InNamespace(cluster.Namespace), client.MatchingLabels(w.Cluster.ClusterSelector()))
	if err != nil {
		return err
	}
	for _, object := range objectsToDelete(w, kube.Pointers(stored.Items)) {
		if err := r.deleteIfMadeByBerth(ctx, object); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(kube.Patch(ctx, r.client, cluster, func() {
		controllerutil.RemoveFinalizer(cluster, workload.OrderedStopFinalizer)
		controllerutil.RemoveFinalizer(cluster, tlsFinalizer)
		controllerutil.RemoveFinalizer(cluster, volumesFinalizer)
	}))
}

// isStoppingInOrder reports whether a deleted cluster still has pods to stop in order, and time to do so.
func isStoppingInOrder(w *workload.Workload, now time.Time) bool {
	if !workload.StopsInOrder(w.Cluster.PerconaServerMySQL) {
		return false
	}
	set := w.StatefulSet
	if set == nil || !metav1.IsControlledBy(set, w.Cluster) || set.DeletionTimestamp != nil {
		return false
	}
	hasAddress := func(pod *corev1.Pod) bool { return pod.Status.PodIP != "" }
	return slices.ContainsFunc(w.Pods, hasAddress) && now.Sub(w.Cluster.DeletionTimestamp.Time) < orderedStopTimeout
}

// objectsToDelete lists, in order, what the cluster's finalizers ask to delete.
func objectsToDelete(w *workload.Workload, clusterSecrets []*corev1.Secret) []client.Object {
	finalizers := w.Cluster.Finalizers
	if slices.Contains(finalizers, metav1.FinalizerOrphanDependents) {
		// With kubectl delete --cascade=orphan, the servers are to go on running.
		return nil
	}
	var objects []client.Object
	if slices.Contains(finalizers, volumesFinalizer) {
		// The StatefulSet goes first, or it would make the claims again.
		if w.StatefulSet != nil {
			objects = append(objects, w.StatefulSet)
		}
		for _, claim := range w.Claims {
			objects = append(objects, claim)
		}
		termRecord := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.Cluster.Namespace, Name: w.Cluster.RecordName()}}
		objects = append(objects, termRecord)
	}
	for _, secret := range clusterSecrets {
		finalizer := volumesFinalizer
		if len(secret.Data[corev1.TLSCertKey]) > 0 {
			finalizer = tlsFinalizer
		}
		if slices.Contains(finalizers, finalizer) {
			objects = append(objects, secret)
		}
	}
	return objects
}

func (r *reconciler) deleteIfMadeByBerth(ctx context.Context, object client.Object) error {
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !specs.IsMadeByBerth(object) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}
