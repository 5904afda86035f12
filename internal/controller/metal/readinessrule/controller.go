// Package readinessrule says in each ServerReadinessRule's status whether it is valid.
// The Server controller sets the taints, as lifecycle.ApplyRules decides.
package readinessrule

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	controller := reconcile.Controller[*metalv1.ServerReadinessRule]{
		Client: mgr.GetClient(),
		Sync:   validate,
		SetOutcome: func(rule *metalv1.ServerReadinessRule, outcome status.Outcome) {
			status.ConditionsOf(rule, &rule.Status.Conditions).Record(outcome)
		},
	}
	return builder.ControllerManagedBy(mgr).
		For(&metalv1.ServerReadinessRule{}).
		WithOptions(reconcile.Workers[reconcile.Request](1)).
		Complete(controller.Reconciler())
}

func validate(_ context.Context, pass *reconcile.Pass, rule *metalv1.ServerReadinessRule) error {
	if _, err := metav1.LabelSelectorAsSelector(&rule.Spec.ServerSelector); err != nil {
		return reconcile.Stalled("InvalidSelector", "serverSelector is not valid, and no server is tainted: %v; make a new rule", err)
	}
	pass.SetReady("InForce", "servers that lack its conditions have the taint %s", rule.Spec.Taint.Key)
	return nil
}
