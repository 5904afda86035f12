// Package pdb finds the disruption budgets that users have put over berth's pods.
package pdb

import (
	"context"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HasAnother reports whether a budget that the owner does not control covers its pods. Kubernetes evicts no pod that two cover.
func HasAnother(ctx context.Context, reader client.Reader, owner metav1.Object, podLabels map[string]string) (bool, error) {
	var budgets policyv1.PodDisruptionBudgetList
	if err := reader.List(ctx, &budgets, client.InNamespace(owner.GetNamespace())); err != nil {
		return false, err
	}
	return slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(podLabels)) && !metav1.IsControlledBy(&budget, owner)
	}), nil
}
