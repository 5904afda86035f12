package workplan

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

func pageOf(clusters ...string) *clusterv1beta1.PlacementDecision {
	page := &clusterv1beta1.PlacementDecision{}
	page.Status.Decisions = []clusterv1beta1.ClusterDecision{}
	for _, name := range clusters {
		page.Status.Decisions = append(page.Status.Decisions, clusterv1beta1.ClusterDecision{ClusterName: name})
	}
	return page
}

func TestDecisionOf(t *testing.T) {
	type pages = []*clusterv1beta1.PlacementDecision
	leftOver := pageOf("old")
	leftOver.OwnerReferences = []metav1.OwnerReference{{UID: "earlier", Controller: new(true)}}
	edited := func(p *clusterv1beta1.Placement) { p.Generation++ }
	upstream := func(p *clusterv1beta1.Placement) { p.Status.Conditions[0].ObservedGeneration = 0 }
	disabled := func(p *clusterv1beta1.Placement) {
		p.Annotations = map[string]string{clusterv1beta1.PlacementDisableAnnotation: "true"}
	}
	misconfigured := func(p *clusterv1beta1.Placement) {
		condition := metav1.Condition{Type: clusterv1beta1.PlacementConditionMisconfigured, Status: metav1.ConditionTrue}
		p.Status.Conditions = append(p.Status.Conditions, condition)
	}
	for _, c := range []struct {
		name     string
		selected int32
		pages    pages
		edit     func(*clusterv1beta1.Placement)
		want     PendingReason
	}{
		{"all pages are written", 2, pages{pageOf("a"), pageOf("b")}, nil, ""},
		{"no cluster is chosen", 0, pages{pageOf()}, nil, ""},
		{"no page is written", 0, pages{{}}, nil, PlacementDeciding},
		{"a page is missing", 2, pages{pageOf("a")}, nil, PlacementDeciding},
		{"a cluster is between two pages", 1, pages{pageOf("a"), pageOf("a")}, nil, PlacementDeciding},
		{"a page is an earlier Placement's", 1, pages{pageOf("a"), leftOver}, nil, ""},
		{"the Placement was edited since", 1, pages{pageOf("a")}, edited, PlacementDeciding},
		{"the scheduler records no generation", 1, pages{pageOf("a")}, upstream, ""},
		{"another scheduler writes no status", 0, pages{pageOf("a")}, disabled, ""},
		{"it is misconfigured and has nothing", 0, pages{pageOf()}, misconfigured, PlacementMisconfigured},
		{"it is misconfigured and keeps its clusters", 1, pages{pageOf("a")}, misconfigured, ""},
	} {
		placement := &clusterv1beta1.Placement{ObjectMeta: metav1.ObjectMeta{UID: "present", Generation: 1}}
		placement.Status.NumberOfSelectedClusters = c.selected
		placement.Status.Conditions = []metav1.Condition{{Type: clusterv1beta1.PlacementConditionSatisfied, ObservedGeneration: 1}}
		if c.edit != nil {
			c.edit(placement)
		}
		if got := DecisionOf(placement, c.pages).Pending; got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
