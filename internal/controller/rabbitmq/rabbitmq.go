// Package rabbitmq runs each RabbitmqCluster's nodes, and makes it a provisioned service.
package rabbitmq

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/topology"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	pauseLabel  = "rabbitmq.com/pauseReconciliation"
	finalizer   = "deletion.finalizers.rabbitmqclusters.rabbitmq.com"
	secretIndex = "secrets"

	// No event tells of what happens inside a broker.
	busyPeriod, blockedPeriod, idlePeriod = 2 * time.Second, 15 * time.Second, 2 * time.Minute
)

// PartOf is in the label app.kubernetes.io/part-of of all brokers' objects.
const PartOf = specs.PartOf

type reconciler struct {
	// client reads from the API server: a stale count of nodes could remove one.
	client  client.Client
	applier *kube.Applier
	exec    *kube.Exec
	// surveys has when each cluster's nodes were last asked how they stand, by its UID.
	surveys *lru.Cache
}

// Setup adds the controllers of clusters and of their topology to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	live, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	r := &reconciler{client: live, applier: kube.NewApplier(live), surveys: lru.New(1 << 14)}
	r.exec, err = kube.NewExec(mgr.GetConfig())
	if err != nil {
		return err
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &rabbitmqv1.RabbitmqCluster{}, secretIndex, func(cluster client.Object) []string {
		b := specs.Broker{RabbitmqCluster: cluster.(*rabbitmqv1.RabbitmqCluster)}
		return []string{b.SecretName(), b.CookieName(), b.Spec.TLS.SecretName, b.Spec.TLS.CASecretName}
	})
	if err != nil {
		return err
	}
	// A worker spends most of its time waiting for a broker.
	const workers = 32
	controller := builder.ControllerManagedBy(mgr).For(&rabbitmqv1.RabbitmqCluster{}).WithOptions(kube.Workers[reconcile.Request](workers)).
		WatchesMetadata(&corev1.Secret{}, kube.EnqueueIndexed(mgr.GetClient(), &rabbitmqv1.RabbitmqClusterList{}, secretIndex, client.ObjectKeyFromObject))
	for _, kind := range []client.Object{
		&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.Service{}, &discoveryv1.EndpointSlice{},
		&corev1.ConfigMap{}, &corev1.ServiceAccount{}, &policyv1.PodDisruptionBudget{},
	} {
		controller.WatchesMetadata(kind, handler.EnqueueRequestsFromMapFunc(clusterOf))
	}
	return errors.Join(controller.Complete(kube.BackOff(r)), topology.Setup(ctx, mgr))
}

func clusterOf(_ context.Context, child client.Object) []reconcile.Request {
	name := child.GetLabels()[specs.NameLabel]
	if name == "" || child.GetLabels()[specs.PartOfLabel] != PartOf {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: name}}}
}

// pass is one reconcile of one cluster.
type pass struct {
	*reconciler
	*facts

	// credentials and cookie are the entries of those Secrets.
	credentials, cookie map[string][]byte
	// annotations are to be set on the cluster.
	annotations map[string]string
	// held is set while the pods stay as they are, though berth would make others.
	held  bool
	again time.Duration
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := kube.Find[rabbitmqv1.RabbitmqCluster](ctx, r.client, request.Namespace, request.Name)
	// The cache hides one that is being imported, but its children's events still name it.
	if cluster == nil || (api.IsImporting(cluster) && cluster.DeletionTimestamp == nil) {
		return kube.Result(0, err)
	}
	p := &pass{reconciler: r, annotations: map[string]string{}, again: idlePeriod}
	p.facts, err = readFacts(ctx, r.client, cluster)
	if err != nil {
		return kube.Result(0, err)
	}
	if cluster.DeletionTimestamp != nil {
		return kube.Result(busyPeriod, p.finalize(ctx))
	}
	if !p.isPaused() {
		if err := kube.Patch(ctx, r.client, cluster, func() { controllerutil.AddFinalizer(cluster, finalizer) }); err != nil {
			return kube.Result(0, kube.StaleIfGone(err))
		}
	}
	var failure error
	err = kube.UpdateStatus(ctx, r.client, cluster, func() {
		var outcome status.Outcome
		outcome, failure = p.classify(p.sync(ctx))
		if !kube.IsStale(failure) {
			p.record(ctx, outcome)
		}
	})
	if err == nil && failure == nil {
		err = p.annotate(ctx)
	}
	return kube.Result(p.again, errors.Join(failure, err))
}

// classify turns the errors that a quick retry does not mend into outcomes.
func (p *pass) classify(outcome status.Outcome, err error) (status.Outcome, error) {
	switch {
	case err == nil:
		return outcome, nil
	case errors.Is(err, kube.ErrNotOwned):
		p.again = blockedPeriod
		return status.Waiting(reasonNotOwned, "%v: delete it, or rename the cluster", err), nil
	case errors.Is(err, rabbitmqctl.ErrCommand):
		p.again = blockedPeriod / 3
		return status.Waiting(reasonCommand, "%v", err), nil
	case apierrors.IsInvalid(err):
		return status.Stalled(reasonInvalid, "%v", err), nil
	}
	return status.Retrying(err), err
}

// sync changes nothing that runs until it has found the spec usable.
func (p *pass) sync(ctx context.Context) (status.Outcome, error) {
	if doomed, err := p.leaveDeletedNamespace(ctx); doomed || err != nil {
		return status.Waiting("Deleting", "its namespace is being deleted"), err
	}
	if err := p.hurry(ctx, p.set != nil && *p.set.Spec.Replicas == 0); err != nil {
		return status.Outcome{}, err
	}
	if p.isPaused() {
		return status.Waiting(reasonPaused, "the label %s is set", pauseLabel), nil
	}
	for _, step := range []func(context.Context) (status.Outcome, error){p.checkBacklog, p.syncBinding, p.checkTLS, p.syncCookie, p.adopt, p.syncWorkload} {
		if obstacle, err := step(ctx); obstacle.Reason != "" || err != nil {
			return obstacle, err
		}
	}
	return p.settle(ctx)
}

func (p *pass) isPaused() bool { return p.Labels[pauseLabel] == "true" }

func (p *pass) node(pod string) rabbitmqctl.Node {
	return rabbitmqctl.Node{Exec: p.exec, Namespace: p.Namespace, Pod: pod}
}

// annotate writes the noted annotations. An empty one is removed.
func (p *pass) annotate(ctx context.Context) error {
	return client.IgnoreNotFound(kube.Patch(ctx, p.client, p.RabbitmqCluster, func() {
		for key, value := range p.annotations {
			if value == "" {
				delete(p.Annotations, key)
			} else {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value)
			}
		}
	}))
}
