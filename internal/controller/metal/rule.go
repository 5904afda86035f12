package metal

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

func readRules(ctx context.Context, reader client.Reader) ([]lifecycle.Rule, error) {
	var rules metalv1.ServerReadinessRuleList
	err := reader.List(ctx, &rules, client.UnsafeDisableDeepCopy)
	return lifecycle.CompileRules(kube.Pointers(rules.Items)), err
}

func ruleConditions(rule *metalv1.ServerReadinessRule) status.Conditions {
	return status.ConditionsOf(rule, &rule.Status.Conditions)
}

// syncRule only reports. The servers' reconciler sets the taints.
func syncRule(_ context.Context, rule *metalv1.ServerReadinessRule) (status.Outcome, error) {
	if _, err := metav1.LabelSelectorAsSelector(&rule.Spec.ServerSelector); err != nil {
		return status.Stalled("InvalidSelector", "serverSelector is not valid, and no server is tainted: %v; make a new rule", err), nil
	}
	return status.Ready("InForce", "servers that lack its conditions have the taint %s", rule.Spec.Taint.Key), nil
}
