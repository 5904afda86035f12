// Package binding says what a namespace's ManagedClusterSetBindings let it do: on which clusters, and within which limits.
package binding

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/clusterset"
	"berth.dev/berth/internal/runtime/kube"
)

// Bound is a binding with its set.
type Bound struct {
	Binding *clusterv1beta2.ManagedClusterSetBinding
	Set     *clusterv1beta2.ManagedClusterSet
}

// Bindings are some of one namespace's.
type Bindings []Bound

// Read returns the namespace's bindings whose sets exist. They are shared with the cache.
func Read(ctx context.Context, reader client.Reader, namespace string) (Bindings, error) {
	var list clusterv1beta2.ManagedClusterSetBindingList
	if err := reader.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var all Bindings
	for _, binding := range kube.Pointers(list.Items) {
		// The right to bind is checked for the binding's name.
		set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, reader, "", binding.Name)
		if err != nil {
			return nil, err
		}
		if set != nil {
			all = append(all, Bound{Binding: binding, Set: set})
		}
	}
	return all, nil
}

// Of returns those whose sets have the cluster.
func (b Bindings) Of(cluster *clusterv1.ManagedCluster) Bindings {
	return slices.DeleteFunc(slices.Clone(b), func(bound Bound) bool { return !clusterset.Contains(bound.Set, cluster) })
}

// SetNames are in order.
func (b Bindings) SetNames() []string {
	var names []string
	for _, bound := range b {
		names = append(names, bound.Set.Name)
	}
	slices.Sort(names)
	return names
}

// Limit is all that a namespace of the hub may do on a member, by the member's namespaces. It is nil if there is no limit.
type Limit map[string]Access

// Access is what it may do in one of them.
type Access struct {
	Roles       sets.Set[string]
	PodSecurity string
}

// Limit joins those of the bindings. A binding that has none lifts no other's, so binding a wider set opens nothing by mistake.
func (b Bindings) Limit() Limit {
	var limit Limit
	for _, bound := range b {
		annotations := bound.Binding.Annotations
		list, isLimited := annotations[api.MemberNamespacesAnnotation]
		if !isLimited {
			continue
		}
		if limit == nil {
			limit = Limit{}
		}
		role := cmp.Or(annotations[api.MemberRoleAnnotation], api.DefaultMemberRole)
		level := cmp.Or(annotations[api.MemberPodSecurityAnnotation], api.DefaultMemberPodSecurity)
		for _, namespace := range api.SplitNames(list) {
			other := limit[namespace]
			limit[namespace] = Access{Roles: other.Roles.Union(sets.New(role)), PodSecurity: stricter(cmp.Or(other.PodSecurity, level), level)}
		}
	}
	return limit
}

func stricter(a, b string) string {
	if slices.Index(api.PodSecurityLevels, a) < slices.Index(api.PodSecurityLevels, b) {
		return a
	}
	return b
}

// Namespaces are in order.
func (l Limit) Namespaces() []string { return slices.Sorted(maps.Keys(l)) }
