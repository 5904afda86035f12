package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

func TestSelectedClusterIsAlwaysListed(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 210)
	f.place("")
	f.awaitCount(210, satisfied)

	var list clusterv1beta1.PlacementDecisionList
	f.Must(f.Hub.Client.List(f.Context(), &list, client.InNamespace(f.Namespace)))
	visible := map[string]*clusterv1beta1.PlacementDecision{}
	for _, decision := range kube.Pointers(list.Items) {
		visible[decision.Name] = decision
	}
	staying := decisions.Clusters(decisions.Read(kube.Pointers(list.Items)))
	stream := f.Hub.Watch(t, &list, client.InNamespace(f.Namespace))
	defer stream.Stop()

	f.cluster("a")
	f.awaitCount(211, satisfied)
	harness.Remove[clusterv1.ManagedCluster](f, "$ID-a")
	f.awaitCount(210, satisfied)
	// Moving the last cluster to the front leaves no safe order: every page waits for another.
	f.score("c209", 100)
	f.place("sortBy: Score, " + byScore)
	f.Eventually(func() error { return harness.Equal("first", f.decided("p")[0][0], "c209") })
	f.awaitCount(210, satisfied)
	f.place("decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 30}}")
	f.Eventually(func() error { return harness.Equal("pages", len(f.decided("p")), 7) })
	f.place("")
	f.awaitCount(210, satisfied)
	f.create(&clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "end"}})

	for event := range stream.ResultChan() {
		decision := event.Object.(*clusterv1beta1.PlacementDecision)
		if decision.Name == "end" {
			return
		}
		visible[decision.Name] = decision
		if event.Type == watch.Deleted {
			delete(visible, decision.Name)
		}
		missing := staying.Difference(decisions.Clusters(decisions.Read(slices.Collect(maps.Values(visible)))))
		f.Must(harness.Equal("absent after a write to "+decision.Name, missing.UnsortedList(), nil))
		f.Must(harness.Equal("an oversized page", len(decision.Status.Decisions) > 100, false))
	}
	t.Fatal("the watch ended early")
}

func TestBadEditKeepsDecisions(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 3)
	f.place("numberOfClusters: 2")
	f.awaitCount(2, satisfied)
	f.place(`numberOfClusters: 1, predicates: [{requiredClusterSelector: {celSelector: {celExpressions: ["1 +"]}}}]`)
	p := f.awaitCount(2, notAll, "last decisions are kept")
	f.Must(hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=True/Misconfigured", "celExpressions[0]"))
	harness.Remove[clusterv1beta1.PlacementDecision](f, "p-decision-1")
	f.awaitDecided("p", "c000", "c001")
}

func TestInvalidSetHarmsNoPlacement(t *testing.T) {
	f := placementFixture(t)
	const invalid = "{matchExpressions: [{key: k, operator: Near}]}"
	f.boundSet("never-valid", invalid)
	f.boundSet("edited", "{matchLabels: {team: $ID}}")
	f.cluster("a")
	f.cluster("b", f.inSet("none"), label("team", f.Namespace))
	f.place("")
	f.awaitCount(2, satisfied)
	expectSet := func(want string) {
		harness.Await(f, "$ID-edited", func(set *clusterv1beta2.ManagedClusterSet) error {
			return hasCondition(set, set.Status.Conditions, want)
		})
	}
	expectSet("ClusterSetEmpty=False/ClustersSelected")

	f.set("edited", invalid)
	expectSet("ClusterSetEmpty=False/InvalidSelector")
	f.cluster("c")
	f.awaitCount(3, satisfied, "-edited has an invalid selector")
}

func TestCostlyCELHoldsUpNoOtherPlacement(t *testing.T) {
	f := setUp(t, bareHub)
	f.Hub.Run(t, "--controllers=placement")
	f.boundSet("main", "")
	f.clusters("c", 30)
	// Each runs into the cost limit on every cluster. There are more of them than the scheduler has workers.
	expression := "true"
	for _, variable := range "abcdef" {
		expression = fmt.Sprintf("[0,1,2,3,4,5,6,7,8,9].all(%c, %s)", variable, expression)
	}
	predicate := func(expression string) string {
		return "predicates: [{requiredClusterSelector: {celSelector: {celExpressions: ['" + expression + "']}}}]"
	}
	for i := range 50 {
		f.Must(f.tryApply(namedPlacementYAML(fmt.Sprint("costly-", i), predicate(fmt.Sprint(expression, " && ", i, " >= 0")))))
	}
	f.place(predicate(`managedCluster.metadata.name.endsWith("7")`))
	f.awaitCount(3, satisfied)
	harness.Await(f, "costly-0", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=False/"+notAll, "still being evaluated")
	})
}

func TestFailedWriteIsReportedAndRetried(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 2)
	f.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q},
		spec: {hard: {count/placementdecisions.cluster.open-cluster-management.io: "1"}}}`)
	harness.Await(f, "q", func(quota *corev1.ResourceQuota) error {
		return harness.Equal("kinds counted", len(quota.Status.Used), 1)
	})
	f.place("")
	f.awaitCount(2, satisfied)
	f.place("decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 1}}")
	f.awaitCount(2, notAll, "p-decision-2", "exceeded quota")

	harness.Remove[corev1.ResourceQuota](f, "q")
	harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=True/"+satisfied)
	})
	f.Must(harness.Equal("pages", f.decided("p"), [][]string{{"c000"}, {"c001"}}))
}

func TestAnothersDecisionIsLeftAlone(t *testing.T) {
	f := placementFixture(t)
	f.cluster("a")
	theirs := &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "p-decision-1"}}
	f.create(theirs)
	f.place("")
	harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=False/"+notAll, "p-decision-1", "belongs to something else")
	})
	got := harness.Find[clusterv1beta1.PlacementDecision](f, theirs.Name).ResourceVersion
	f.Must(harness.Equal("its version", got, theirs.ResourceVersion))
	harness.Remove[clusterv1beta1.PlacementDecision](f, theirs.Name)
	f.awaitCount(1, satisfied)
}

func TestRestartWritesNoDecision(t *testing.T) {
	t.Parallel()
	// It counts the hub's cluster sets, and a fleet controller leaves two on a hub that is shared.
	f := setUp(t, ownHub(t, "--controllers=none"))
	first := f.Hub.Run(t, "--controllers=placement")
	f.boundSet("main", "")
	f.clusters("c", 3)
	f.score("c000", 60)
	// Balance gives the second Placement a cluster that scores worse, and the cause of that then goes away.
	mixed := "numberOfClusters: 1, " + strings.Replace(byScore, "[{", "[{scoreCoordinate: {builtIn: Balance}}, {", 1)
	for _, step := range [][3]string{{"early", mixed, "c000"}, {"late", mixed, "c001"}, {"plain", "numberOfClusters: 1", "c002"}} {
		f.Must(f.tryApply(namedPlacementYAML(step[0], step[1])))
		f.awaitDecided(step[0], step[2])
	}
	harness.Remove[clusterv1beta1.Placement](f, "early")
	harness.AwaitGone[clusterv1beta1.PlacementDecision](f, "early-decision-1")
	before := slices.Concat(f.decisions("late"), f.decisions("plain"))
	first.Stop(syscall.SIGKILL)

	f.Hub.Run(t, "--controllers=placement")
	// An edit that changes no selection shows, through the status, that the new process has decided.
	for name, spec := range map[string]string{"late": mixed, "plain": "numberOfClusters: 1"} {
		f.Must(f.tryApply(namedPlacementYAML(name, spec+", scoreRateLimit: 2m")))
		harness.Await(f, name, func(p *clusterv1beta1.Placement) error {
			return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=True/"+satisfied)
		})
	}
	f.Must(harness.Equal("decisions", slices.Concat(f.decisions("late"), f.decisions("plain")), before))

	var sets clusterv1beta2.ManagedClusterSetList
	f.Must(f.Hub.Client.List(f.Context(), &sets))
	f.Must(
		harness.Equal("sets on the hub", len(sets.Items), 1),
		harness.Equal("taints", harness.Find[clusterv1.ManagedCluster](f, "$ID-c000").Spec.Taints, nil),
	)
}
