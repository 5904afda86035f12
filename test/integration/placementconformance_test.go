package integration

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/test/harness"
)

// These are the 17 cases that any scheduler of this API must pass.

func TestPlacement01DeletedDecisionsReappear(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 5)
	f.place("numberOfClusters: 3")
	placement := f.awaitCount(3, satisfied)
	old := f.decisions("p")[0]
	harness.Remove[clusterv1beta1.PlacementDecision](f, "p-decision-1")
	harness.Await(f, "p-decision-1", func(d *clusterv1beta1.PlacementDecision) error {
		return errors.Join(harness.Equal("is new", d.UID != old.UID, true), harness.Equal("clusters", d.Status.Decisions, old.Status.Decisions),
			harness.Equal("owned", metav1.IsControlledBy(d, placement), true))
	})
	harness.Remove[clusterv1beta1.Placement](f, "p")
	harness.AwaitGone[clusterv1beta1.PlacementDecision](f, "p-decision-1")
}

func TestPlacement02NothingSelectedGivesOneEmptyDecision(t *testing.T) {
	f := placementFixture(t)
	f.place("")
	f.awaitCount(0, setsEmpty)
	f.Must(harness.Equal("an empty list, not an absent one", f.decisions("p")[0].Status.Decisions != nil, true))
}

func TestPlacement03OverAHundredClustersGiveTwoDecisions(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 101)
	f.place("")
	placement := f.awaitCount(101, satisfied)
	f.Must(harness.Equal("second page", f.decided("p")[1], []string{"c100"}), harness.Equal("groups", placement.Status.DecisionGroups,
		[]clusterv1beta1.DecisionGroupStatus{{Decisions: []string{"p-decision-1", "p-decision-2"}, ClustersCount: 101}}))
}

func TestPlacement04NarrowingClusterSets(t *testing.T) {
	f := placementFixture(t)
	f.boundSet("other", "")
	f.clusters("a", 2)
	f.clusters("b", 3, f.inSet("other"))
	f.place("numberOfClusters: 10")
	f.awaitCount(5, notAll)
	f.place("numberOfClusters: 10, clusterSets: [$ID-main]")
	f.awaitCount(2, notAll)
	f.place("clusterSets: [unbound]")
	f.awaitCount(0, "NoIntersection", "unbound")
}

func TestPlacement05LabelPredicate(t *testing.T) {
	f := placementFixture(t)
	f.clusters("a", 3, label("cloud", "amazon"))
	f.clusters("b", 2, label("cloud", "google"))
	f.place("")
	f.awaitCount(5, satisfied)
	f.place("predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {cloud: amazon}}}}]")
	f.awaitCount(3, satisfied)
	f.place("predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {cloud: google}}}}]")
	f.awaitCount(2, satisfied)
}

func TestPlacement06ClaimPredicate(t *testing.T) {
	f := placementFixture(t)
	f.clusters("a", 3, clusterClaim("cloud", "amazon"))
	f.clusters("b", 2, clusterClaim("cloud", "google"))
	f.place("")
	f.awaitCount(5, satisfied)
	f.place("predicates: [{requiredClusterSelector: {claimSelector: {matchExpressions: [{key: cloud, operator: In, values: [amazon]}]}}}]")
	f.awaitCount(3, satisfied)
	f.place("predicates: [{requiredClusterSelector: {claimSelector: {matchExpressions: [{key: cloud, operator: In, values: [google]}]}}}]")
	f.awaitCount(2, satisfied)
}

func TestPlacement07FewerWanted(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 5)
	f.place("numberOfClusters: 10")
	f.awaitCount(5, notAll)
	f.place("numberOfClusters: 4")
	f.awaitCount(4, satisfied)
}

func TestPlacement08MoreWanted(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 10)
	f.place("numberOfClusters: 5")
	f.awaitCount(5, satisfied)
	f.place("numberOfClusters: 8")
	f.awaitCount(8, satisfied)
}

func TestPlacement09MisconfiguredThenFixed(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 1)
	f.place("tolerations: [{key: k, operator: Exists, value: v}]")
	p := f.awaitCount(0, noMatch)
	f.Must(hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=True/Misconfigured", "spec.tolerations[0]"))
	f.place("")
	p = f.awaitCount(1, satisfied)
	f.Must(hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=False/Succeedconfigured"))
}

func TestPlacement10NewClustersSatisfyIt(t *testing.T) {
	f := placementFixture(t)
	f.clusters("a", 5)
	f.place("numberOfClusters: 10")
	f.awaitCount(5, notAll, "5 of 10")
	f.clusters("b", 5)
	f.awaitCount(10, satisfied)
}

func followsMembership(f *fixture, joins clusterOption) {
	f.Helper()
	f.cluster("a", joins)
	f.place("clusterSets: [$ID-selected]")
	f.awaitCount(1, satisfied)
	f.cluster("b", joins)
	f.awaitCount(2, satisfied)
	harness.Remove[clusterv1.ManagedCluster](f, "$ID-a")
	f.awaitCount(1, satisfied)
	harness.Remove[clusterv1.ManagedCluster](f, "$ID-b")
	f.awaitCount(0, setsEmpty)
}

func TestPlacement11LabelSelectorSet(t *testing.T) {
	f := placementFixture(t)
	f.boundSet("selected", "{matchLabels: {vendor: $ID}}")
	f.cluster("outsider")
	followsMembership(f, label("vendor", f.Namespace))
}

// This set has every cluster of the hub, so the test runs alone.
func TestPlacement12EmptySelectorSet(t *testing.T) {
	f := setUp(t, fullHub)
	f.boundSet("selected", "{}")
	followsMembership(f, label("any", "label"))
}

func TestPlacement13BindingASecondSet(t *testing.T) {
	f := placementFixture(t)
	f.set("other", "")
	f.clusters("a", 5)
	f.clusters("b", 3, f.inSet("other"))
	f.place("numberOfClusters: 10")
	f.awaitCount(5, notAll)
	f.bind("other")
	f.awaitCount(8, notAll)
}

func TestPlacement14BindingASecondLabelSelectorSet(t *testing.T) {
	f := placementFixture(t)
	f.set("other", "{matchLabels: {vendor: $ID}}")
	f.cluster("a")
	f.cluster("b", f.inSet("none"), label("vendor", f.Namespace))
	f.place("numberOfClusters: 2")
	f.awaitCount(1, notAll)
	f.bind("other")
	f.awaitCount(2, satisfied)
}

func TestPlacement15SetDeletedAndRestored(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 5)
	f.place("")
	f.awaitCount(5, satisfied)
	harness.Remove[clusterv1beta2.ManagedClusterSet](f, "$ID-main")
	f.awaitCount(0, noBindings)
	f.set("main", "")
	f.awaitCount(5, satisfied)
}

func TestPlacement16LabelSelectorSetDeletedAndRestored(t *testing.T) {
	f := placementFixture(t)
	f.set("main", "{matchLabels: {vendor: $ID}}")
	f.cluster("a", f.inSet("none"), label("vendor", f.Namespace))
	f.place("")
	f.awaitCount(1, satisfied)
	harness.Remove[clusterv1beta2.ManagedClusterSet](f, "$ID-main")
	f.awaitCount(0, noBindings)
	f.set("main", "{matchLabels: {vendor: $ID}}")
	f.awaitCount(1, satisfied)
}

func TestPlacement17BindingDeletedAndRestored(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 5)
	f.place("")
	f.awaitCount(5, satisfied)
	harness.Remove[clusterv1beta2.ManagedClusterSetBinding](f, "$ID-main")
	f.awaitCount(0, noBindings)
	f.bind("main")
	f.awaitCount(5, satisfied)
}
