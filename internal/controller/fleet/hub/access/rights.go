package access

import (
	"context"
	"errors"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/controller/fleet/hub/migrate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

const reasonAcceptFailed = "AcceptFailed"

// grant gives the cluster its finalizer, its namespace, its lease and its rights.
func (r *reconciler) grant(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if err := protocol.CheckName(cluster.Name); err != nil {
		return reconcile.Stalled(reasonAcceptFailed, "%v", err)
	}
	err := kube.Patch(ctx, r.client, cluster, func() { controllerutil.AddFinalizer(cluster, clusterv1.ManagedClusterFinalizer) })
	if err != nil {
		return kube.StaleIfGone(err)
	}
	if err := r.ensureNamespace(ctx, cluster.Name); err != nil {
		return err
	}

	// This runs before the first write, so a pass that changes nothing reads only the cache.
	checkMayGrant := sync.OnceValue(func() error { return r.checkMayGrant(ctx, cluster) })
	lease := &coordinationv1.Lease{ObjectMeta: protocol.ObjectMeta(cluster.Name, cluster.Name, protocol.LeaseName)}
	rights := protocol.AccessOf(cluster)
	// The binding that opens the lease comes last, so that an agent which can renew its lease can do everything else too.
	for _, desired := range []client.Object{lease, rights.ClusterRole, rights.ClusterRoleBinding, rights.Role, rights.RoleBinding} {
		if err := r.ensure(ctx, desired, checkMayGrant); err != nil {
			return err
		}
	}
	return nil
}

// checkMayGrant asks the API server, so that a stale cache does not give back what was just revoked.
// It also refuses to grant rights that the admission policy does not limit.
func (r *reconciler) checkMayGrant(ctx context.Context, cached *clusterv1.ManagedCluster) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, r.live, "", cached.Name)
	if err != nil {
		return err
	}
	if cluster == nil || cluster.ResourceVersion != cached.ResourceVersion {
		return kube.ErrStale
	}
	binding, err := kube.Find[admissionv1.ValidatingAdmissionPolicyBinding](ctx, r.live, "", protocol.PolicyName)
	if err != nil {
		return err
	}
	if binding == nil {
		return fmt.Errorf("the admission policy %s is missing, so members could exceed their rights: run berth install", protocol.PolicyName)
	}
	return nil
}

// ensure creates a lease, role or binding, or updates the stored one. It calls beforeWrite first if it has to write.
func (r *reconciler) ensure(ctx context.Context, desired client.Object, beforeWrite func() error) error {
	key := client.ObjectKeyFromObject(desired)
	// Get replaces all of the copy's content.
	stored := desired.DeepCopyObject().(client.Object)
	err := r.labelled.Get(ctx, key, stored)
	if apierrors.IsNotFound(err) {
		if err := beforeWrite(); err != nil {
			return err
		}
		if err := r.client.Create(ctx, desired.DeepCopyObject().(client.Object)); !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The object is too new for the cache, or has lost its label.
		err = r.live.Get(ctx, key, stored)
	}
	if err != nil {
		return kube.StaleIfGone(err)
	}
	updated := withDesiredFields(stored, desired)
	if equality.Semantic.DeepEqual(stored, updated) {
		return nil
	}
	if err := beforeWrite(); err != nil {
		return err
	}
	return r.client.Update(ctx, updated)
}

// withDesiredFields returns a copy of the stored object that has the desired labels, rules and subjects. A lease's spec is the agent's.
func withDesiredFields(stored, desired client.Object) client.Object {
	updated := stored.DeepCopyObject().(client.Object)
	objectmeta.MergeLabels(updated, desired.GetLabels())
	switch updated := updated.(type) {
	case *rbacv1.ClusterRole:
		updated.Rules = desired.(*rbacv1.ClusterRole).Rules
	case *rbacv1.ClusterRoleBinding:
		updated.Subjects = desired.(*rbacv1.ClusterRoleBinding).Subjects
	case *rbacv1.Role:
		updated.Rules = desired.(*rbacv1.Role).Rules
	case *rbacv1.RoleBinding:
		updated.Subjects = desired.(*rbacv1.RoleBinding).Subjects
	}
	return updated
}

// ensureNamespace creates the cluster's namespace. berth never deletes that, since people keep other things in it.
func (r *reconciler) ensureNamespace(ctx context.Context, name string) error {
	namespace, err := kube.Find[corev1.Namespace](ctx, r.client, "", name)
	switch {
	case err != nil:
		return err
	case namespace == nil:
		namespace = &corev1.Namespace{ObjectMeta: protocol.ObjectMeta(name, "", name)}
		return client.IgnoreAlreadyExists(r.client.Create(ctx, namespace))
	case namespace.DeletionTimestamp == nil:
		return nil
	}
	// The agent's rights go with the namespace, so it can no longer remove the finalizers of its works.
	if _, err := r.deleteWorks(ctx, name, false); err != nil {
		return err
	}
	// This is a failure and no wait, because it takes a further pass to remove the finalizers of the works that were just deleted.
	return errors.New("its namespace is being deleted, and is made again when it is gone")
}

// revoke deletes the cluster's bindings and roles, and the bindings that Open Cluster Management's hub has left.
func (r *reconciler) revoke(ctx context.Context, name string) error {
	if err := migrate.ReleaseWorkBinding(ctx, r.client, r.labelled, name); err != nil {
		return err
	}
	rights := protocol.AccessOf(&clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}})
	clusterBinding, registrationBinding, workBinding := protocol.InheritedBindings(name)
	objects := []client.Object{
		rights.RoleBinding, rights.ClusterRoleBinding, rights.Role, rights.ClusterRole,
		clusterBinding, registrationBinding, workBinding,
	}
	for _, object := range objects {
		err := r.labelled.Get(ctx, client.ObjectKeyFromObject(object), object)
		if err == nil {
			err = r.client.Delete(ctx, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
