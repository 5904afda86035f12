package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const reasonAcceptFailed = "AcceptFailed"

// access gives an accepted cluster its namespace, lease and rights, and takes the rights away again.
type access struct{ hub }

func setupAccess(mgr manager.Manager, h hub) error {
	return builder.ControllerManagedBy(mgr).Named("clusteraccess").For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](8)).
		Watches(&corev1.Namespace{}, &handler.EnqueueRequestForObject{}).
		Watches(&workv1.ManifestWork{}, handler.EnqueueRequestsFromMapFunc(h.leftClusterOf)).
		WatchesRawSource(h.clusterOfLabel(&coordinationv1.Lease{})).WatchesRawSource(h.restore.Changes(h.everyCluster())).
		WatchesRawSource(h.clusterOfLabel(&rbacv1.Role{})).WatchesRawSource(h.clusterOfLabel(&rbacv1.RoleBinding{})).
		WatchesRawSource(h.clusterOfLabel(&rbacv1.ClusterRole{})).WatchesRawSource(h.clusterOfLabel(&rbacv1.ClusterRoleBinding{})).
		Complete(kube.BackOff(access{h}))
}

func (a access) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, a.client, "", request.Name)
	if cluster != nil {
		err = a.followRestore(ctx, cluster)
	}
	if cluster != nil && cluster.DeletionTimestamp == nil && err == nil {
		err = a.inherit(ctx, cluster)
		if err == nil {
			err = a.seeOff(ctx, cluster)
		}
	}
	switch {
	case err != nil:
	case cluster == nil:
		err = a.revoke(ctx, &clusterv1.ManagedCluster{ObjectMeta: protocol.Metadata(request.Name, "", request.Name)})
	case cluster.DeletionTimestamp != nil:
		return kube.Result(time.Second, a.finalize(ctx, cluster))
	case !cluster.Spec.HubAcceptsClient:
		err = cmp.Or(a.revoke(ctx, cluster), a.recordDenial(ctx, cluster))
	case api.IsInventoryOnly(cluster):
		err = a.revoke(ctx, cluster)
		if err == nil && protocol.CheckName(cluster.Name) == nil {
			err = a.ensureNamespace(ctx, cluster.Name)
		}
	default:
		err = a.admit(ctx, cluster)
	}
	return kube.Result(0, err)
}

func (a access) admit(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	mistake := protocol.CheckName(cluster.Name)
	var err error
	if mistake == nil {
		err = a.grant(ctx, cluster)
	}
	if kube.IsStale(err) {
		return err
	}
	return errors.Join(err, kube.UpdateStatus(ctx, a.client, cluster, func() {
		conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
		if fault := cmp.Or(mistake, err); fault != nil {
			conditions.Set(clusterv1.ManagedClusterConditionHubAccepted, false, reasonAcceptFailed, fault.Error())
		} else {
			conditions.Set(clusterv1.ManagedClusterConditionHubAccepted, true, "HubClusterAdminAccepted", "its agent may read and report on its own works")
		}
	}))
}

func (a access) recordDenial(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	return kube.UpdateStatus(ctx, a.client, cluster, func() {
		if meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted) != nil {
			status.ConditionsOf(cluster, &cluster.Status.Conditions).Set(clusterv1.ManagedClusterConditionHubAccepted, false, "HubClusterAdminDenied", "it is revoked")
		}
	})
}

// ensureNamespace makes one that is never deleted, since people keep other things in it.
func (a access) ensureNamespace(ctx context.Context, name string) error {
	if namespace, err := kube.Find[corev1.Namespace](ctx, a.client, "", name); err != nil || namespace != nil && namespace.DeletionTimestamp == nil {
		return err
	} else if namespace != nil {
		// The agent's rights go with the namespace, so it can no longer let go of its works.
		_, _, err := a.deleteWorks(ctx, name, false)
		return cmp.Or(err, errors.New("its namespace is being deleted, and is made again when it is gone"))
	}
	return client.IgnoreAlreadyExists(a.client.Create(ctx, &corev1.Namespace{ObjectMeta: protocol.Metadata(name, "", name)}))
}

func (a access) grant(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if err := kube.Patch(ctx, a.client, cluster, func() { controllerutil.AddFinalizer(cluster, clusterv1.ManagedClusterFinalizer) }); err != nil {
		return kube.StaleIfGone(err)
	}
	if err := a.ensureNamespace(ctx, cluster.Name); err != nil {
		return err
	}
	confirmed := false
	confirm := func() (err error) {
		if !confirmed {
			err = a.confirm(ctx, cluster)
		}
		confirmed = err == nil
		return err
	}
	wanted := protocol.AccessOf(cluster)
	// The binding that opens the lease comes last: once an agent can renew that, it can do everything.
	for _, step := range []func() error{
		ensure(ctx, a, confirm, &coordinationv1.Lease{ObjectMeta: protocol.Metadata(cluster.Name, cluster.Name, protocol.LeaseName)}, func(*coordinationv1.Lease) {}),
		ensure(ctx, a, confirm, wanted.ClusterRole, func(r *rbacv1.ClusterRole) { r.Rules = wanted.ClusterRole.Rules }),
		ensure(ctx, a, confirm, wanted.ClusterRoleBinding, func(b *rbacv1.ClusterRoleBinding) { b.Subjects = wanted.ClusterRoleBinding.Subjects }),
		ensure(ctx, a, confirm, wanted.Role, func(r *rbacv1.Role) { r.Rules = wanted.Role.Rules }),
		ensure(ctx, a, confirm, wanted.RoleBinding, func(b *rbacv1.RoleBinding) { b.Subjects = wanted.RoleBinding.Subjects }),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// confirm keeps a stale cache from giving back what was just revoked, and any cluster from getting rights that no policy limits.
func (a access) confirm(ctx context.Context, cached *clusterv1.ManagedCluster) error {
	if cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, a.live, "", cached.Name); err != nil {
		return err
	} else if cluster == nil || cluster.ResourceVersion != cached.ResourceVersion {
		return kube.ErrStale
	}
	binding, err := kube.Find[admissionv1.ValidatingAdmissionPolicyBinding](ctx, a.live, "", protocol.PolicyName)
	if binding == nil && err == nil {
		return fmt.Errorf("the admission policy %s is missing, so members could exceed their rights: run berth install", protocol.PolicyName)
	}
	return err
}

// ensure returns the step that creates the object, or mends the stored one.
func ensure[T any, P kube.Object[T]](ctx context.Context, a access, confirm func() error, wanted P, mend func(P)) func() error {
	return func() error {
		stored, err := kube.Find[T, P](ctx, a.labelled, wanted.GetNamespace(), wanted.GetName())
		if stored == nil && err == nil {
			if err := confirm(); err != nil {
				return err
			}
			if err := a.client.Create(ctx, wanted.DeepCopyObject().(P)); !apierrors.IsAlreadyExists(err) {
				return err
			}
			// It is too new for the cache, or has lost its label.
			stored, err = kube.Find[T, P](ctx, a.live, wanted.GetNamespace(), wanted.GetName())
		}
		if stored == nil {
			return cmp.Or(err, kube.ErrStale)
		}
		mended := stored.DeepCopyObject().(P)
		objectmeta.MergeLabels(mended, wanted.GetLabels())
		mend(mended)
		if equality.Semantic.DeepEqual(stored, mended) {
			return nil
		}
		if err := confirm(); err != nil {
			return err
		}
		return a.client.Update(ctx, mended)
	}
}

func (a access) revoke(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	granted := protocol.AccessOf(cluster)
	everywhere, registration, work := protocol.InheritedBindings(cluster.Name)
	if err := a.freeBinding(ctx, work); err != nil {
		return err
	}
	for _, object := range []client.Object{granted.RoleBinding, granted.ClusterRoleBinding, granted.Role, granted.ClusterRole, everywhere, registration, work} {
		err := a.labelled.Get(ctx, client.ObjectKeyFromObject(object), object)
		if err == nil {
			err = a.client.Delete(ctx, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
