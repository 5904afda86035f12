package source

import (
	"slices"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// Ignored names the fields that are set and have no effect.
func (g Gslb) Ignored() []status.Ignored {
	return slices.Concat(g.ignored, []status.Ignored{
		{Fields: g.unusedFields(), Why: "k8gb ignores this too"},
		{Fields: g.failoverOnlyFields(), Why: "only the strategy failover reads this"},
		{
			Fields: g.shadowedFields(),
			Why:    "resourceRef comes before ingress, a name before labels, and labels match only in the Gslb's namespace",
		},
	})
}

func (g Gslb) unusedFields() []string {
	var fields []string
	if g.Spec.Strategy.SplitBrainThresholdSeconds != 0 {
		fields = append(fields, "spec.strategy.splitBrainThresholdSeconds")
	}
	if g.Spec.ResourceRef.UID != "" {
		fields = append(fields, "spec.resourceRef.uid")
	}
	if g.Spec.ResourceRef.ResourceVersion != "" {
		fields = append(fields, "spec.resourceRef.resourceVersion")
	}
	if g.Spec.ResourceRef.FieldPath != "" {
		fields = append(fields, "spec.resourceRef.fieldPath")
	}
	return fields
}

func (g Gslb) failoverOnlyFields() []string {
	if g.Spec.Strategy.Type == k8gbv1.Failover {
		return nil
	}
	var fields []string
	if g.Spec.Strategy.PrimaryGeoTag != "" {
		fields = append(fields, "spec.strategy.primaryGeoTag")
	}
	for _, key := range []string{k8gbv1.SecondariesAnnotation, k8gbv1.FailbackDelayAnnotation} {
		if g.GetAnnotations()[key] != "" {
			fields = append(fields, key)
		}
	}
	return fields
}

func (g Gslb) shadowedFields() []string {
	ref := g.Spec.ResourceRef
	var fields []string
	if !g.EmbedsIngress() && (len(g.Spec.Ingress.Rules) > 0 || g.Spec.Ingress.Backend != nil) {
		fields = append(fields, "spec.ingress")
	}
	if ref.Name != "" && len(ref.MatchLabels)+len(ref.MatchExpressions) > 0 {
		fields = append(fields, "the labels of spec.resourceRef")
	}
	if ref.Name == "" && ref.Namespace != "" && ref.Namespace != g.GetNamespace() {
		fields = append(fields, "spec.resourceRef.namespace")
	}
	return fields
}
