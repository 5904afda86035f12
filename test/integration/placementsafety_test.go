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
)

func TestSelectedClusterIsAlwaysListed(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 210)
	f.place("")
	f.awaitCount(210, satisfied)

	var list clusterv1beta1.PlacementDecisionList
	f.must(f.hub.Client.List(f.Context(), &list, client.InNamespace(f.id)))
	visible := map[string]*clusterv1beta1.PlacementDecision{}
	for _, decision := range kube.Pointers(list.Items) {
		visible[decision.Name] = decision
	}
	staying := decisions.Clusters(decisions.Read(kube.Pointers(list.Items)))
	stream := f.hub.Watch(t, &list, client.InNamespace(f.id))
	defer stream.Stop()

	f.cluster("a")
	f.awaitCount(211, satisfied)
	remove[clusterv1.ManagedCluster](f, "$ID-a")
	f.awaitCount(210, satisfied)
	// Moving the last cluster to the front leaves no safe order: every page waits for another.
	f.score("c209", 100)
	f.place("sortBy: Score, " + byScore)
	f.eventually(func() error { return equal("first", f.decided("p")[0][0], "c209") })
	f.awaitCount(210, satisfied)
	f.place("decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 30}}")
	f.eventually(func() error { return equal("pages", len(f.decided("p")), 7) })
	f.place("")
	f.awaitCount(210, satisfied)
	f.create(&clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: f.id, Name: "end"}})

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
		f.must(equal("absent after a write to "+decision.Name, missing.UnsortedList(), nil))
		f.must(equal("an oversized page", len(decision.Status.Decisions) > 100, false))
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
	f.must(hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=True/Misconfigured", "celExpressions[0]"))
	remove[clusterv1beta1.PlacementDecision](f, "p-decision-1")
	f.awaitDecided("p", "c000", "c001")
}

func TestInvalidSetHarmsNoPlacement(t *testing.T) {
	f := placementFixture(t)
	const invalid = "{matchExpressions: [{key: k, operator: Near}]}"
	f.boundSet("never-valid", invalid)
	f.boundSet("edited", "{matchLabels: {team: $ID}}")
	f.cluster("a")
	f.cluster("b", f.inSet("none"), label("team", f.id))
	f.place("")
	f.awaitCount(2, satisfied)
	expectSet := func(want string) {
		await(f, "$ID-edited", func(set *clusterv1beta2.ManagedClusterSet) error {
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
	f.hub.Run(t, "--controllers=placement")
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
		f.must(f.try(namedPlacementYAML(fmt.Sprint("costly-", i), predicate(fmt.Sprint(expression, " && ", i, " >= 0")))))
	}
	f.place(predicate(`managedCluster.metadata.name.endsWith("7")`))
	f.awaitCount(3, satisfied)
	await(f, "costly-0", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=False/"+notAll, "still being evaluated")
	})
}

func TestFailedWriteIsReportedAndRetried(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 2)
	f.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q},
		spec: {hard: {count/placementdecisions.cluster.open-cluster-management.io: "1"}}}`)
	await(f, "q", func(quota *corev1.ResourceQuota) error { return equal("kinds counted", len(quota.Status.Used), 1) })
	f.place("")
	f.awaitCount(2, satisfied)
	f.place("decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 1}}")
	f.awaitCount(2, notAll, "p-decision-2", "exceeded quota")

	remove[corev1.ResourceQuota](f, "q")
	await(f, "p", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=True/"+satisfied)
	})
	f.must(equal("pages", f.decided("p"), [][]string{{"c000"}, {"c001"}}))
}

func TestAnothersDecisionIsLeftAlone(t *testing.T) {
	f := placementFixture(t)
	f.cluster("a")
	theirs := &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: f.id, Name: "p-decision-1"}}
	f.create(theirs)
	f.place("")
	await(f, "p", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=False/"+notAll, "p-decision-1", "belongs to something else")
	})
	f.must(equal("its version", find[clusterv1beta1.PlacementDecision](f, theirs.Name).ResourceVersion, theirs.ResourceVersion))
	remove[clusterv1beta1.PlacementDecision](f, theirs.Name)
	f.awaitCount(1, satisfied)
}

func TestRestartWritesNoDecision(t *testing.T) {
	t.Parallel()
	// It counts the hub's cluster sets, and a fleet controller leaves two on a hub that is shared.
	f := setUp(t, ownHub(t, "--controllers=none"))
	first := f.hub.Run(t, "--controllers=placement")
	f.boundSet("main", "")
	f.clusters("c", 3)
	f.score("c000", 60)
	// Balance gives the second Placement a cluster that scores worse, and the cause of that then goes away.
	mixed := "numberOfClusters: 1, " + strings.Replace(byScore, "[{", "[{scoreCoordinate: {builtIn: Balance}}, {", 1)
	for _, step := range [][3]string{{"early", mixed, "c000"}, {"late", mixed, "c001"}, {"plain", "numberOfClusters: 1", "c002"}} {
		f.must(f.try(namedPlacementYAML(step[0], step[1])))
		f.awaitDecided(step[0], step[2])
	}
	remove[clusterv1beta1.Placement](f, "early")
	awaitGone[clusterv1beta1.PlacementDecision](f, "early-decision-1")
	before := slices.Concat(f.decisions("late"), f.decisions("plain"))
	first.Stop(syscall.SIGKILL)

	f.hub.Run(t, "--controllers=placement")
	// An edit that changes no selection shows, through the status, that the new process has decided.
	for name, spec := range map[string]string{"late": mixed, "plain": "numberOfClusters: 1"} {
		f.must(f.try(namedPlacementYAML(name, spec+", scoreRateLimit: 2m")))
		await(f, name, func(p *clusterv1beta1.Placement) error {
			return hasCondition(p, p.Status.Conditions, "PlacementSatisfied=True/"+satisfied)
		})
	}
	f.must(equal("decisions", slices.Concat(f.decisions("late"), f.decisions("plain")), before))

	var sets clusterv1beta2.ManagedClusterSetList
	f.must(f.hub.Client.List(f.Context(), &sets))
	f.must(equal("sets on the hub", len(sets.Items), 1), equal("taints", find[clusterv1.ManagedCluster](f, "$ID-c000").Spec.Taints, nil))
}
