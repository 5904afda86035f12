package manifestwork

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// leftRecord lists the objects that were kept for their data.
const leftRecord = "berth-left-behind"

var statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}

// survey finds out what a deletion would destroy. It reads each namespace once. An error is never taken for an empty list.
type survey struct {
	*delivery

	namespaces map[string][]unstructured.Unstructured
}

// isAtStake reports whether deleting the object would destroy data, or lock people out of it.
func (s *survey) isAtStake(ctx context.Context, id identity, object *unstructured.Unstructured) (bool, error) {
	switch {
	case protocol.DataKinds[object.GroupVersionKind().GroupKind()] != "":
		return true, nil
	case isContainer(id):
		held, err := s.contentOf(ctx, id, object)
		return len(held) > 0, err
	case id.Group == "" && id.Resource == "pods":
		// A pod owns only its ephemeral volumes.
		return false, nil
	}
	// What has no namespace may own data in any.
	data, err := s.dataIn(ctx, id.Namespace)
	isSetting := id.Group == "" && (id.Resource == "secrets" || id.Resource == "configmaps")
	return slices.ContainsFunc(data, func(holder unstructured.Unstructured) bool {
		if slices.ContainsFunc(holder.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == object.GetUID() }) {
			return true
		}
		isOperated := strings.Contains(holder.GroupVersionKind().Group, ".")
		return isSetting && isOperated && (mentions(holder.Object["spec"], id.Name) || id.Resource == "secrets" && strings.HasPrefix(id.Name, holder.GetName()+"-"))
	}), err
}

// contentOf returns the data in a namespace, or the objects of a CRD.
func (s *survey) contentOf(ctx context.Context, id identity, container *unstructured.Unstructured) ([]unstructured.Unstructured, error) {
	if isNamespace(id) {
		return s.dataIn(ctx, id.Name)
	}
	group, _, _ := unstructured.NestedString(container.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(container.Object, "spec", "names", "kind")
	return s.list(ctx, schema.GroupKind{Group: group, Kind: kind}, "")
}

// holdsAnothersData is for a work that may delete its own. It finds what another work has, or has left.
func (s *survey) holdsAnothersData(ctx context.Context, work string, id identity, object *unstructured.Unstructured) (bool, error) {
	if !isContainer(id) {
		return false, nil
	}
	held, err := s.contentOf(ctx, id, object)
	return slices.ContainsFunc(held, func(data unstructured.Unstructured) bool {
		_, rivals := markersOn(&data, s.markerKey(work))
		return len(rivals) > 0 || !slices.Contains([]string{"", work}, data.GetAnnotations()[api.LeftByAnnotation])
	}), err
}

// claimsOf returns those that a StatefulSet leaves when it is deleted.
func (s *survey) claimsOf(ctx context.Context, set *unstructured.Unstructured) (claims []unstructured.Unstructured, _ error) {
	templates, _, _ := unstructured.NestedSlice(set.Object, "spec", "volumeClaimTemplates")
	if set.GroupVersionKind().GroupKind() != statefulSetKind || len(templates) == 0 {
		return nil, nil
	}
	data, err := s.dataIn(ctx, set.GetNamespace())
	for _, template := range templates {
		name, _, _ := unstructured.NestedString(template.(map[string]any), "metadata", "name")
		for _, claim := range data {
			ordinal, isNamed := strings.CutPrefix(claim.GetName(), name+"-"+set.GetName()+"-")
			if _, notNumber := strconv.Atoi(ordinal); isNamed && notNumber == nil && claim.GetKind() == "PersistentVolumeClaim" {
				claims = append(claims, claim)
			}
		}
	}
	return claims, err
}

// withOwners adds all that own the objects, however indirectly.
func (s *survey) withOwners(ctx context.Context, objects []unstructured.Unstructured) ([]unstructured.Unstructured, error) {
	seen := map[types.UID]bool{}
	for i := 0; i < len(objects); i++ {
		for _, ref := range objects[i].GetOwnerReferences() {
			if seen[ref.UID] || ref.Kind == "Pod" {
				continue
			}
			seen[ref.UID] = true
			var owner unstructured.Unstructured
			owner.SetGroupVersionKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
			if err := s.Member.Get(ctx, client.ObjectKey{Namespace: objects[i].GetNamespace(), Name: ref.Name}, &owner); err == nil {
				objects = append(objects, owner)
			} else if !meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	return objects, nil
}

func mentions(node any, name string) bool {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			if mentions(child, name) {
				return true
			}
		}
		return false
	case []any:
		return slices.ContainsFunc(node, func(child any) bool { return mentions(child, name) })
	}
	return node == name
}

// dataIn includes StatefulSets with volumes, and every owner, since another operator's database is known only as that.
func (s *survey) dataIn(ctx context.Context, namespace string) ([]unstructured.Unstructured, error) {
	if known, found := s.namespaces[namespace]; found {
		return known, nil
	}
	data, err := s.list(ctx, statefulSetKind, namespace)
	if err != nil {
		return nil, err
	}
	data = slices.DeleteFunc(data, func(set unstructured.Unstructured) bool {
		templates, _, _ := unstructured.NestedSlice(set.Object, "spec", "volumeClaimTemplates")
		return len(templates) == 0
	})
	for kind := range protocol.DataKinds {
		found, err := s.list(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		data = append(data, found...)
	}
	data, err = s.withOwners(ctx, data)
	if err != nil {
		return nil, err
	}
	if s.namespaces == nil {
		s.namespaces = map[string][]unstructured.Unstructured{}
	}
	s.namespaces[namespace] = data
	return data, nil
}

func (s *survey) list(ctx context.Context, kind schema.GroupKind, namespace string) ([]unstructured.Unstructured, error) {
	mapping, err := s.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) || err == nil && namespace != "" && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := s.objects.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return list.Items, nil
}

// LeftBehind names the objects that were kept for their data, and forgets those that are gone or have been taken back.
func LeftBehind(ctx context.Context, member client.Client) (names []string, _ error) {
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, member, "", leftRecord)
	if record == nil {
		return nil, err
	}
	var left []entry
	for _, e := range record.Status.AppliedResources {
		if object, err := find(ctx, member, &e); err != nil {
			return nil, err
		} else if object != nil && object.GetAnnotations()[api.LeftByAnnotation] != "" {
			left, names = append(left, e), append(names, describe(e.ResourceIdentifier))
		}
	}
	return names, kube.UpdateStatus(ctx, member, record, func() { record.Status.AppliedResources = left })
}
