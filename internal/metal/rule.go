package metal

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal/lifecycle"
)

func readRules(ctx context.Context, reader client.Reader) ([]lifecycle.Rule, error) {
	var rules metalv1.ServerReadinessRuleList
	err := reader.List(ctx, &rules, client.UnsafeDisableDeepCopy)
	return lifecycle.CompileRules(kube.Pointers(rules.Items)), err
}

func ruleConditions(rule *metalv1.ServerReadinessRule) kube.Conditions {
	return kube.ConditionsOf(rule, &rule.Status.Conditions)
}

// syncRule only reports. The servers' reconciler sets the taints.
func syncRule(_ context.Context, rule *metalv1.ServerReadinessRule) (kube.Outcome, error) {
	if _, err := metav1.LabelSelectorAsSelector(&rule.Spec.ServerSelector); err != nil {
		return kube.Invalid("InvalidSelector", "serverSelector is not valid, and no server is tainted: %v; make a new rule", err), nil
	}
	return kube.Ready("InForce", "servers that lack its conditions have the taint %s", rule.Spec.Taint.Key), nil
}
