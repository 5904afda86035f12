// Package binding hands the Secrets of services to workloads, by the Service Binding specification.
//
// One reconcile takes a namespace's bindings to one kind of workload, so that
// a workload with several is written, and rolled out, once.
package binding

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	finalizer = "servicebinding.io/finalizer"
	workers   = 16
	// No event tells of a new kind, a new permission, or a policy that was lifted.
	blockedPeriod, idlePeriod = 10 * time.Second, 5 * time.Minute
)

// scope is what one reconcile covers.
type scope struct {
	Namespace string
	Workloads schema.GroupKind
}

func kindOf(reference bindingv1.TypeReference) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
}

func scopeOf(binding *bindingv1.ServiceBinding) scope {
	return scope{binding.Namespace, kindOf(binding.Spec.Workload.TypeReference).GroupKind()}
}

// subject is an object that a reconcile read, or with no name all of its kind in the namespace.
type subject struct {
	kind            schema.GroupKind
	namespace, name string
}

var (
	secretKind  = schema.GroupKind{Kind: "Secret"}
	mappingKind = schema.GroupKind{Group: bindingv1.GroupVersion.Group, Kind: "ClusterWorkloadResourceMapping"}
)

type reconciler struct {
	// client reads from the cache, which has none of the kinds that bindings name.
	client  client.Client
	live    client.Client
	secrets *kube.Secrets
	watches *watches
	reads   kube.Reads[scope, subject]
	// settled has the last projection of each workload, by its UID, and exposed what each service last said.
	settled, exposed *lru.Cache
}

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	live, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	secrets, err := kube.NewSecrets(ctx, mgr.GetCache(), live)
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), live: live, secrets: secrets, settled: lru.New(1 << 16), exposed: lru.New(1 << 16)}
	r.watches, err = newWatches(mgr.GetConfig(), mgr.GetRESTMapper())
	if err != nil {
		return err
	}
	readersOf := func(kind schema.GroupKind) handler.TypedEventHandler[client.Object, scope] {
		return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []scope {
			return r.reads.Readers(subject{kind, changed.GetNamespace(), changed.GetName()})
		})
	}
	return builder.TypedControllerManagedBy[scope](mgr).Named("servicebinding").WithOptions(kube.Workers[scope](workers)).
		Watches(&bindingv1.ServiceBinding{}, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []scope {
			return []scope{scopeOf(changed.(*bindingv1.ServiceBinding))}
		})).
		Watches(&bindingv1.ClusterWorkloadResourceMapping{}, readersOf(mappingKind)).
		WatchesMetadata(&corev1.Secret{}, readersOf(secretKind)).
		WatchesRawSource(source.TypedFunc[scope](func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[scope]) error {
			r.watches.begin(ctx, func(changed subject) {
				for _, s := range slices.Concat(r.reads.Readers(changed), r.reads.Readers(subject{changed.kind, changed.namespace, ""})) {
					queue.Add(s)
				}
			})
			return nil
		})).
		Complete(kube.BackOff(r))
}

// pass is one reconcile.
type pass struct {
	*reconciler

	scope scope
	// claims are oldest first.
	claims []*claim

	mu      sync.Mutex
	failure error
}

// Reconcile implements reconcile.TypedReconciler.
func (r *reconciler) Reconcile(ctx context.Context, s scope) (reconcile.Result, error) {
	r.reads.Forget(s)
	var list bindingv1.ServiceBindingList
	if err := r.client.List(ctx, &list, client.InNamespace(s.Namespace)); err != nil {
		return kube.Result(0, err)
	}
	p := &pass{reconciler: r, scope: s}
	for _, binding := range slices.SortedFunc(slices.Values(kube.Pointers(list.Items)), objectmeta.OlderFirst) {
		if scopeOf(binding) != s {
			continue
		}
		c := &claim{ServiceBinding: binding}
		if err := p.resolve(ctx, c); err != nil {
			return kube.Result(0, err)
		}
		p.claims = append(p.claims, c)
	}
	if len(p.claims) == 0 && !r.watches.has(s.Workloads) {
		return kube.Result(0, nil)
	}
	if err := p.projectAll(ctx); err != nil || len(p.claims) == 0 {
		return kube.Result(0, errors.Join(err, p.failure))
	}
	again := idlePeriod
	for _, c := range p.claims {
		if c.outcome().State != status.StateReady {
			again = blockedPeriod
		}
		p.fail(p.conclude(ctx, c))
	}
	return kube.Result(again, p.failure)
}

// fail keeps one error, for the pass to be repeated.
func (p *pass) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && (p.failure == nil || kube.IsStale(p.failure)) {
		p.failure = err
	}
}

// conclude writes the status, or lets a deleted binding go once no workload has it.
func (p *pass) conclude(ctx context.Context, c *claim) error {
	if c.DeletionTimestamp != nil && (c.unsure || c.stuck.Reason != "") {
		namespace, err := kube.Find[corev1.Namespace](ctx, p.live, "", c.Namespace)
		if err != nil {
			return err
		} else if namespace == nil || namespace.DeletionTimestamp != nil {
			log.FromContext(ctx).V(1).Info("Left a binding in workloads that go with their namespace", "binding", c.Name)
			c.unsure, c.stuck = false, status.Outcome{}
		}
	}
	switch {
	case c.unsure:
		return nil
	case c.DeletionTimestamp != nil && c.stuck.Reason == "":
		return client.IgnoreNotFound(kube.Patch(ctx, p.client, c.ServiceBinding, func() { controllerutil.RemoveFinalizer(c, finalizer) }))
	}
	return kube.UpdateStatus(ctx, p.client, c.ServiceBinding, c.record)
}
