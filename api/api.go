// Package api holds the names that all of berth's APIs share. The types are in
// its sub-packages, one for each group and version.
package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// InventoryOnlyAnnotation set to "true" makes a Server or ManagedCluster a
// plain record: berth contacts nothing and takes it as available.
const InventoryOnlyAnnotation = "berth.dev/inventory-only"

// DefinitionLabel is on each of berth's CRDs, and tells them from those of the operators whose APIs it serves.
const DefinitionLabel = "berth.dev/definition"

// Condition types that mean the same on every kind.
const (
	// ConditionReady is True when the object does its job, and otherwise says why not.
	ConditionReady = "Ready"
	// ConditionStalled is present, and True, while only an edit can make the object ready.
	ConditionStalled = "Stalled"
	// ConditionUnsupported is present, and True, while a field that is set has no effect.
	ConditionUnsupported = "Unsupported"
)

// IsInventoryOnly reports whether the object is a plain record.
func IsInventoryOnly(object metav1.Object) bool {
	return object.GetAnnotations()[InventoryOnlyAnnotation] == "true"
}
