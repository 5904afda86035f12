// Package clusterset creates the two ManagedClusterSets that every hub has, and says which clusters are in a set.
package clusterset

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/reconcile"
)

// DefaultName is the name of the set that a cluster is put in if it names none.
const DefaultName = "default"

// defaultSelectors has the selector of each set that the controller creates.
var defaultSelectors = map[string]clusterv1beta2.ManagedClusterSelector{
	DefaultName: {SelectorType: clusterv1beta2.ExclusiveClusterSetLabel},
	"global":    {SelectorType: clusterv1beta2.LabelSelector, LabelSelector: &metav1.LabelSelector{}},
}

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*clusterv1beta2.ManagedClusterSet]{
		Client: r.client,
		// A set that exists stays as it is, since a user may have written or edited it.
		Sync: func(context.Context, *reconcile.Pass, *clusterv1beta2.ManagedClusterSet) error { return nil },
		Gone: r.createIfDefault,
	}
	return builder.ControllerManagedBy(mgr).
		Named("defaultsets").
		For(&clusterv1beta2.ManagedClusterSet{}).
		WithOptions(reconcile.Workers[reconcile.Request](1)).
		WatchesRawSource(source.Func(enqueueDefaults)).
		Complete(controller.Reconciler())
}

// enqueueDefaults runs at the start, because no event announces a set that has never existed.
func enqueueDefaults(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	for name := range defaultSelectors {
		queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
	return nil
}

func (r *reconciler) createIfDefault(ctx context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
	selector, isDefault := defaultSelectors[key.Name]
	if !isDefault {
		return nil
	}
	return r.client.Create(ctx, &clusterv1beta2.ManagedClusterSet{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name, Labels: map[string]string{api.DefaultSetLabel: "true"}},
		Spec:       clusterv1beta2.ManagedClusterSetSpec{ClusterSelector: *selector.DeepCopy()},
	})
}
