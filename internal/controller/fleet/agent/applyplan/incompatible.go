package applyplan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var handlers = []string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}

// alternatives has, by the name of their parent, the fields of which only one may be set.
var alternatives = map[string][]string{
	"livenessProbe": handlers, "readinessProbe": handlers, "startupProbe": handlers, "postStart": handlers, "preStop": handlers,
	"env":            {"value", "valueFrom"},
	"valueFrom":      {"fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"},
	"resourceClaims": {"resourceClaimName", "resourceClaimTemplateName"},
	"clientConfig":   {"url", "service"},
	// That of a PodDisruptionBudget.
	"spec": {"minAvailable", "maxUnavailable"},
}

// dependent is a field that may be set only while another, the switch, has one value.
type dependent struct{ field, switchField, value string }

// dependents go by the name of their parent. The API server itself clears those that it allocates for a Service.
var dependents = map[string]dependent{
	"strategy":        {"rollingUpdate", "type", "RollingUpdate"},
	"updateStrategy":  {"rollingUpdate", "type", "RollingUpdate"},
	"seccompProfile":  {"localhostProfile", "type", "Localhost"},
	"appArmorProfile": {"localhostProfile", "type", "Localhost"},
	"conversion":      {"webhook", "strategy", "Webhook"},
	"spec":            {"loadBalancerSourceRanges", "type", "LoadBalancer"},
}

// IncompatibleFields are stored fields that cannot be combined with a manifest's, and that server-side apply keeps because they are
// defaults or another manager's.
type IncompatibleFields []fieldpath.Path

// IncompatibleFieldsOf compares a manifest with the stored object.
func IncompatibleFieldsOf(wanted, stored *unstructured.Unstructured) IncompatibleFields {
	var found IncompatibleFields
	walk(wanted, stored, func(n node) {
		for _, field := range excluded(n) {
			if n.stored[field] != nil && n.wanted[field] == nil {
				found = append(found, n.pathTo(field))
			}
		}
		found = append(found, renumberedPorts(n, kindOf(wanted) == "Service")...)
	})
	return found
}

// excluded names the fields that must not be set here, unless the manifest sets them.
func excluded(n node) []string {
	if n.name == "volumes" && len(n.wanted) > 1 {
		// Each field but the name is a source.
		return slices.Sorted(maps.Keys(n.stored))
	}
	var names []string
	if slices.ContainsFunc(alternatives[n.name], func(field string) bool { return n.wanted[field] != nil }) {
		names = slices.Clone(alternatives[n.name])
	}
	d, found := dependents[n.name]
	choice := n.wanted[d.switchField]
	switch {
	case !found:
	case choice != nil && choice != d.value:
		names = append(names, d.field)
	case n.wanted[d.field] != nil && n.stored[d.switchField] != d.value:
		names = append(names, d.switchField)
	}
	return names
}

// renumberedPorts finds stored ports whose name the manifest gives to another number. A Service's port with no name must be its only one.
func renumberedPorts(n node, isService bool) []fieldpath.Path {
	wanted := itemsOf(n.wanted, "ports")
	keys, names := map[string]bool{}, map[string]bool{}
	for _, port := range wanted {
		name, _ := port.fields["name"].(string)
		keys[port.key.String()] = true
		names[name] = true
	}
	var paths []fieldpath.Path
	for _, port := range itemsOf(n.stored, "ports") {
		name, _ := port.fields["name"].(string)
		lacksName := isService && len(wanted) > 0 && (name == "" || names[""])
		if !keys[port.key.String()] && (lacksName || name != "" && names[name]) {
			paths = append(paths, n.pathTo("ports", port.key))
		}
	}
	return paths
}

// HeldBy names the other managers that hold any of them.
func (f IncompatibleFields) HeldBy(stored *unstructured.Unstructured, own Managers) []string {
	return own.others(stored, f...)
}

// Claim gives them to the manager, in the stored object's managedFields. Its next apply then removes them, in the same write as the edit.
func (f IncompatibleFields) Claim(stored *unstructured.Unstructured, manager string) {
	roots := fieldpath.NewSet(f...)
	transfer(stored, manager, roots, func(_ string, held *fieldpath.Set) *fieldpath.Set { return within(held, roots) })
}
