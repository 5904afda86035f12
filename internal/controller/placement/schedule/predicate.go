package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// selector tests a cluster's labels and claims.
type selector struct{ labels, claims labels.Selector }

func compileSelector(byLabel metav1.LabelSelector, byClaim clusterv1beta1.ClusterClaimSelector) (selector, error) {
	labelSelector, err := metav1.LabelSelectorAsSelector(&byLabel)
	if err != nil {
		return selector{}, fmt.Errorf("labelSelector: %w", err)
	}
	claimSelector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: byClaim.MatchExpressions})
	if err != nil {
		return selector{}, fmt.Errorf("claimSelector: %w", err)
	}
	return selector{labels: labelSelector, claims: claimSelector}, nil
}

func (s selector) matches(c *cluster) bool {
	return s.labels.Matches(labels.Set(c.Labels)) && s.claims.Matches(c.claims)
}

// predicate is one way for a cluster to qualify.
type predicate struct {
	selector    selector
	expressions []*expression
}

// predicates pass a cluster if one of them does, or if there are none.
type predicates []predicate

func compilePredicates(specs []clusterv1beta1.ClusterPredicate) (predicates, error) {
	all := make(predicates, len(specs))
	for i, spec := range specs {
		required := spec.RequiredClusterSelector
		var err error
		all[i].selector, err = compileSelector(required.LabelSelector, required.ClaimSelector)
		if err != nil {
			return nil, fmt.Errorf("spec.predicates[%d].requiredClusterSelector.%w", i, err)
		}
		for j, text := range required.CelSelector.CelExpressions {
			e, err := compileExpression(text)
			if err != nil {
				return nil, fmt.Errorf("spec.predicates[%d].requiredClusterSelector.celSelector.celExpressions[%d]: %w", i, j, err)
			}
			all[i].expressions = append(all[i].expressions, e)
		}
	}
	return all, nil
}

func (ps predicates) usesCEL() bool {
	return slices.ContainsFunc(ps, func(p predicate) bool { return len(p.expressions) > 0 })
}

func (ps predicates) pass(ctx context.Context, c *cluster) bool {
	passes, _ := ps.evaluate(ctx, c)
	return passes
}

// evaluate also returns the CEL cost of the expressions that it ran.
func (ps predicates) evaluate(ctx context.Context, c *cluster) (passes bool, cost int64) {
	budget := int64(celconfig.RuntimeCELCostBudget)
	passes = len(ps) == 0 || slices.ContainsFunc(ps, func(p predicate) bool {
		return p.selector.matches(c) && p.testExpressions(ctx, c, &budget) == nil
	})
	return passes, celconfig.RuntimeCELCostBudget - budget
}

func (p predicate) testExpressions(ctx context.Context, c *cluster, budget *int64) error {
	for _, e := range p.expressions {
		if err := e.test(ctx, c, budget); err != nil {
			return fmt.Errorf("%q %w", e.text, err)
		}
	}
	return nil
}

// explainMismatch says why each predicate refuses a cluster that did not pass.
func (ps predicates) explainMismatch(ctx context.Context, c *cluster) string {
	budget := int64(celconfig.RuntimeCELCostBudget)
	reasons := make([]string, len(ps))
	for i, p := range ps {
		var reason string
		switch {
		case !p.selector.labels.Matches(labels.Set(c.Labels)):
			reason = "its labels do not match " + p.selector.labels.String()
		case !p.selector.claims.Matches(c.claims):
			reason = "its claims do not match " + p.selector.claims.String()
		default:
			reason = fmt.Sprint(p.testExpressions(ctx, c, &budget))
		}
		reasons[i] = fmt.Sprintf("predicates[%d]: %s", i, reason)
	}
	return strings.Join(reasons, "; ")
}
