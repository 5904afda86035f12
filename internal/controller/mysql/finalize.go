package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// The finalizers, which a user opts in to.
const (
	finalizerOrder   = "percona.com/delete-mysql-pods-in-order"
	finalizerTLS     = "percona.com/delete-ssl"
	finalizerVolumes = "percona.com/delete-mysql-pvc"
)

// orderPatience bounds the wait for a cluster that is in no state to stop in order.
const orderPatience = 3 * time.Minute

// stopsInOrder reports whether a cluster is being deleted by shrinking it to pod 0, and then stopping that.
func stopsInOrder(c specs.Cluster) bool {
	return c.DeletionTimestamp != nil && slices.Contains(c.Finalizers, finalizerOrder) && !slices.Contains(c.Finalizers, metav1.FinalizerOrphanDependents)
}

func (p *keeping) finalize(ctx context.Context) error {
	r, err := findRecord(ctx, p.client, p.Cluster)
	if err != nil && !errors.Is(err, kube.ErrNotOwned) {
		return err
	}
	if stopsInOrder(p.Cluster) && r.isOf(p.Cluster) && p.set != nil && metav1.IsControlledBy(p.set, p) && p.set.DeletionTimestamp == nil &&
		slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool { return pod.Status.PodIP != "" }) && time.Since(p.DeletionTimestamp.Time) < orderPatience {
		return kube.Patch(ctx, p.client, p.set, func() { p.set.Spec.Replicas = new(int32(r.replicas(p.Cluster))) })
	}
	var secrets corev1.SecretList
	if err := p.client.List(ctx, &secrets, client.InNamespace(p.Namespace), client.MatchingLabels(p.Members())); err != nil {
		return err
	}
	for _, doomed := range p.doomed(kube.Pointers(secrets.Items)) {
		err := p.client.Get(ctx, client.ObjectKeyFromObject(doomed), doomed)
		if err == nil && specs.IsMadeByBerth(doomed) {
			err = p.client.Delete(ctx, doomed, client.Preconditions{UID: new(doomed.GetUID())})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return client.IgnoreNotFound(kube.Patch(ctx, p.client, p.PerconaServerMySQL, func() {
		for _, finalizer := range []string{finalizerOrder, finalizerTLS, finalizerVolumes} {
			controllerutil.RemoveFinalizer(p.PerconaServerMySQL, finalizer)
		}
	}))
}

// doomed lists what the finalizers delete. With kubectl delete --cascade=orphan, the servers are to go on running.
func (p *keeping) doomed(secrets []*corev1.Secret) (all []client.Object) {
	if slices.Contains(p.Finalizers, metav1.FinalizerOrphanDependents) {
		return nil
	}
	if slices.Contains(p.Finalizers, finalizerVolumes) {
		// The StatefulSet goes first, or it would make the claims again.
		if p.set != nil {
			all = append(all, p.set)
		}
		for _, claim := range p.claims {
			all = append(all, claim)
		}
		all = append(all, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.RecordName()}})
	}
	for _, secret := range secrets {
		finalizer := finalizerVolumes
		if len(secret.Data[corev1.TLSCertKey]) > 0 {
			finalizer = finalizerTLS
		}
		if slices.Contains(p.Finalizers, finalizer) {
			all = append(all, secret)
		}
	}
	return all
}
