// Package dataguard finds out whether deleting an object on the member would destroy data. It never takes an error for an empty list.
package dataguard

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// Guard reads each namespace once, so make a new one for each decision.
type Guard struct {
	member *member.Client
	// holders has what holdersIn has returned for each namespace.
	holders map[string][]*unstructured.Unstructured
}

// New returns a guard that has read nothing yet.
func New(c *member.Client) *Guard {
	return &Guard{member: c, holders: map[string][]*unstructured.Unstructured{}}
}

// HoldsData reports whether deleting the object would destroy data, or lock people out of it.
func (g *Guard) HoldsData(ctx context.Context, id workload.ID, object *unstructured.Unstructured) (bool, error) {
	switch {
	case protocol.DataKinds[object.GroupVersionKind().GroupKind()] != "":
		return true, nil
	case workload.IsContainer(id):
		contents, err := g.contentsOf(ctx, id, object)
		return len(contents) > 0, err
	case id.Group == "" && id.Resource == "pods":
		// A pod owns only its ephemeral volumes.
		return false, nil
	}
	// For a cluster-scoped object this reads all namespaces, since it may own data in any.
	holders, err := g.holdersIn(ctx, id.Namespace)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(holders, func(holder *unstructured.Unstructured) bool {
		return removal.DataDependsOn(holder, id, object.GetUID())
	}), nil
}

// HoldsDataOfOthers takes the place of HoldsData for a work that may delete its own data.
// It reports whether the object is a namespace or CRD with data that another work owns, or has left behind.
func (g *Guard) HoldsDataOfOthers(
	ctx context.Context, hub workload.HubHash, work string, id workload.ID, object *unstructured.Unstructured,
) (bool, error) {
	if !workload.IsContainer(id) {
		return false, nil
	}
	contents, err := g.contentsOf(ctx, id, object)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(contents, func(holder *unstructured.Unstructured) bool {
		_, otherOwners := hub.Owners(holder, work)
		leftBy := holder.GetAnnotations()[api.LeftByAnnotation]
		return len(otherOwners) > 0 || leftBy != "" && leftBy != work
	}), nil
}

// ClaimsOf returns the PersistentVolumeClaims that stay behind if the object is a StatefulSet and is deleted.
func (g *Guard) ClaimsOf(ctx context.Context, object *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if !removal.HasClaimTemplates(object) {
		return nil, nil
	}
	holders, err := g.holdersIn(ctx, object.GetNamespace())
	if err != nil {
		return nil, err
	}
	return removal.ClaimsOf(object, holders), nil
}

// contentsOf returns the objects that hold data in a namespace, or all objects of a CRD.
func (g *Guard) contentsOf(
	ctx context.Context, id workload.ID, container *unstructured.Unstructured,
) ([]*unstructured.Unstructured, error) {
	if workload.IsNamespace(id) {
		return g.holdersIn(ctx, id.Name)
	}
	group, _, _ := unstructured.NestedString(container.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(container.Object, "spec", "names", "kind")
	return g.list(ctx, schema.GroupKind{Group: group, Kind: kind}, metav1.NamespaceAll)
}

// holdersIn returns the objects that hold data: those of protocol.DataKinds, StatefulSets with volumes, and the owners of either.
// Another operator's database can be recognised only as such an owner.
func (g *Guard) holdersIn(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	if known, found := g.holders[namespace]; found {
		return known, nil
	}
	statefulSets, err := g.list(ctx, removal.StatefulSetKind, namespace)
	if err != nil {
		return nil, err
	}
	holders := slices.DeleteFunc(statefulSets, func(set *unstructured.Unstructured) bool { return !removal.HasClaimTemplates(set) })
	for kind := range protocol.DataKinds {
		found, err := g.list(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		holders = append(holders, found...)
	}
	holders, err = g.withOwners(ctx, holders)
	if err != nil {
		return nil, err
	}
	g.holders[namespace] = holders
	return holders, nil
}

// withOwners adds all that own the objects, however indirectly.
func (g *Guard) withOwners(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	seen := sets.New[types.UID]()
	// The list grows as the loop runs.
	for i := 0; i < len(objects); i++ {
		for _, ref := range objects[i].GetOwnerReferences() {
			if seen.Has(ref.UID) || ref.Kind == "Pod" {
				continue
			}
			seen.Insert(ref.UID)
			owner := &unstructured.Unstructured{}
			owner.SetGroupVersionKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
			err := g.member.Typed.Get(ctx, client.ObjectKey{Namespace: objects[i].GetNamespace(), Name: ref.Name}, owner)
			if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
				continue
			}
			if err != nil {
				return nil, err
			}
			objects = append(objects, owner)
		}
	}
	return objects, nil
}

// list returns nothing for a kind that the member lacks, or that cannot be in the namespace.
func (g *Guard) list(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	mapping, err := g.member.Typed.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if namespace != metav1.NamespaceAll && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return nil, nil
	}
	list, err := g.member.Dynamic.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return kube.Pointers(list.Items), nil
}
