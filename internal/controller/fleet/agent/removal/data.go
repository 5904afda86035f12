package removal

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// StatefulSetKind is the one kind that holds data only if its spec has volume claim templates.
var StatefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}

// DataDependsOn reports whether an object that holds data needs the given one. It does if that owns it, and so would take it along,
// or if that is a Secret or ConfigMap which its operator reads.
func DataDependsOn(holder *unstructured.Unstructured, id workload.ID, uid types.UID) bool {
	if slices.ContainsFunc(holder.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid }) {
		return true
	}
	isSecret := id.Group == "" && id.Resource == "secrets"
	isConfigMap := id.Group == "" && id.Resource == "configmaps"
	isCustomResource := strings.Contains(holder.GroupVersionKind().Group, ".")
	if !isCustomResource || !isSecret && !isConfigMap {
		return false
	}
	// Operators find their Secrets by default under the name of the database, with a suffix.
	hasDefaultName := isSecret && strings.HasPrefix(id.Name, holder.GetName()+"-")
	return hasDefaultName || mentions(holder.Object["spec"], id.Name)
}

// mentions reports whether the name is a value anywhere in a JSON document.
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

// HasClaimTemplates reports whether the object is a StatefulSet that makes PersistentVolumeClaims.
func HasClaimTemplates(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == StatefulSetKind && len(claimTemplatesOf(object)) > 0
}

// ClaimsOf picks the PersistentVolumeClaims of a StatefulSet from the objects of its namespace.
func ClaimsOf(set *unstructured.Unstructured, objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	var claims []*unstructured.Unstructured
	for _, template := range claimTemplatesOf(set) {
		fields, _ := template.(map[string]any)
		templateName, _, _ := unstructured.NestedString(fields, "metadata", "name")
		for _, object := range objects {
			ordinal, hasPrefix := strings.CutPrefix(object.GetName(), templateName+"-"+set.GetName()+"-")
			if _, err := strconv.Atoi(ordinal); hasPrefix && err == nil && object.GetKind() == "PersistentVolumeClaim" {
				claims = append(claims, object)
			}
		}
	}
	return claims
}

func claimTemplatesOf(set *unstructured.Unstructured) []any {
	templates, _, _ := unstructured.NestedSlice(set.Object, "spec", "volumeClaimTemplates")
	return templates
}
