package fleet

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
)

const defaultSet = "default"

var defaultSets = map[string]clusterv1beta2.ManagedClusterSelector{
	defaultSet: {SelectorType: clusterv1beta2.ExclusiveClusterSetLabel},
	"global":   {SelectorType: clusterv1beta2.LabelSelector, LabelSelector: &metav1.LabelSelector{}},
}

// setupDefaultSets makes them when they are missing. One that a user has written or edited stays as it is.
func setupDefaultSets(mgr manager.Manager) error {
	c := mgr.GetClient()
	return builder.ControllerManagedBy(mgr).Named("defaultsets").For(&clusterv1beta2.ManagedClusterSet{}).WithOptions(kube.Workers[reconcile.Request](1)).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			for name := range defaultSets {
				q.Add(named(name))
			}
			return nil
		})).
		Complete(kube.BackOff(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			selector, isDefault := defaultSets[request.Name]
			if set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, c, "", request.Name); set != nil || err != nil || !isDefault {
				return kube.Result(0, err)
			}
			return kube.Result(0, c.Create(ctx, &clusterv1beta2.ManagedClusterSet{
				ObjectMeta: metav1.ObjectMeta{Name: request.Name, Labels: map[string]string{api.DefaultSetLabel: "true"}},
				Spec:       clusterv1beta2.ManagedClusterSetSpec{ClusterSelector: *selector.DeepCopy()},
			}))
		})))
}

func isMember(cluster *clusterv1.ManagedCluster, set *clusterv1beta2.ManagedClusterSet) bool {
	if set.Spec.ClusterSelector.SelectorType != clusterv1beta2.LabelSelector {
		return cluster.Labels[clusterv1beta2.ClusterSetLabel] == set.Name
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.ClusterSelector.LabelSelector)
	return err == nil && selector.Matches(labels.Set(cluster.Labels))
}

// listManagedNamespaces tells the agent, through the status, which namespaces the cluster's sets ask for.
func listManagedNamespaces(ctx context.Context, cached client.Reader, cluster *clusterv1.ManagedCluster) error {
	var sets clusterv1beta2.ManagedClusterSetList
	if err := cached.List(ctx, &sets, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	type entry = clusterv1.ClusterSetManagedNamespaceConfig
	order := func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.ClusterSet, b.ClusterSet), cmp.Compare(a.Name, b.Name))
	}
	var wanted []entry
	for _, set := range kube.Pointers(sets.Items) {
		if len(set.Spec.ManagedNamespaces) == 0 || !isMember(cluster, set) {
			continue
		}
		for _, namespace := range set.Spec.ManagedNamespaces {
			one := entry{ManagedNamespaceConfig: namespace, ClusterSet: set.Name}
			if i := slices.IndexFunc(cluster.Status.ManagedNamespaces, func(old entry) bool { return order(old, one) == 0 }); i >= 0 {
				one = cluster.Status.ManagedNamespaces[i]
			}
			wanted = append(wanted, one)
		}
	}
	slices.SortFunc(wanted, order)
	cluster.Status.ManagedNamespaces = wanted
	return nil
}
