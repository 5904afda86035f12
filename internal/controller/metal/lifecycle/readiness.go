package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/digest"
)

const (
	// ruleTaintsAnnotation lists the keys of the taints that rules call for, so that they go when their rule does.
	ruleTaintsAnnotation = "berth.dev/readiness-taints"
	bootstrapPrefix      = "readiness.metal.ironcore.dev/bootstrap-completed-"
	// maxRuleName is what fits into an annotation's name after that prefix.
	maxRuleName = 43
)

// Rule is a readiness rule with its selector compiled.
type Rule struct {
	*metalv1.ServerReadinessRule

	selector labels.Selector
}

// CompileRules leaves out rules that are being deleted or have an invalid selector.
func CompileRules(objects []*metalv1.ServerReadinessRule) []Rule {
	var rules []Rule
	for _, object := range objects {
		if selector, err := metav1.LabelSelectorAsSelector(&object.Spec.ServerSelector); err == nil && object.DeletionTimestamp == nil {
			rules = append(rules, Rule{object, selector})
		}
	}
	return rules
}

func (r Rule) bootstrapAnnotation() string {
	if len(r.Name) <= maxRuleName {
		return bootstrapPrefix + r.Name
	}
	return fmt.Sprintf("%s%.34s-%s", bootstrapPrefix, r.Name, digest.Short(r.Name, 4))
}

func (r Rule) isMetBy(server *metalv1.Server) bool {
	for _, required := range r.Spec.Conditions {
		if !meta.IsStatusConditionPresentAndEqual(server.Status.Conditions, required.Type, required.RequiredStatus) {
			return false
		}
	}
	return true
}

// ApplyRules gives the server the taint of each rule that it does not meet, and removes the taints that no rule calls for any more.
func ApplyRules(rules []Rule, server *metalv1.Server) {
	removable := strings.Fields(server.Annotations[ruleTaintsAnnotation])
	var wanted []metalv1.Taint
	for _, rule := range rules {
		if !rule.selector.Matches(labels.Set(server.Labels)) || metav1.HasAnnotation(server.ObjectMeta, rule.bootstrapAnnotation()) {
			continue
		}
		if !rule.isMetBy(server) {
			wanted = append(wanted, rule.Spec.Taint)
			continue
		}
		removable = append(removable, rule.Spec.Taint.Key)
		if rule.Spec.EnforcementMode == metalv1.BootstrapOnly {
			metav1.SetMetaDataAnnotation(&server.ObjectMeta, rule.bootstrapAnnotation(), "true")
		}
	}
	server.Spec.Taints = slices.DeleteFunc(server.Spec.Taints, func(t metalv1.Taint) bool {
		return slices.Contains(removable, t.Key) && !slices.Contains(wanted, t)
	})
	var keys []string
	for _, taint := range wanted {
		keys = append(keys, taint.Key)
		if !slices.Contains(server.Spec.Taints, taint) {
			server.Spec.Taints = append(server.Spec.Taints, taint)
		}
	}
	slices.Sort(keys)
	delete(server.Annotations, ruleTaintsAnnotation)
	if len(keys) > 0 {
		metav1.SetMetaDataAnnotation(&server.ObjectMeta, ruleTaintsAnnotation, strings.Join(slices.Compact(keys), " "))
	}
}
