package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/test/harness"
)

const byScore = "prioritizerPolicy: {mode: Exact, " +
	"configurations: [{scoreCoordinate: {type: AddOn, addOn: {resourceName: r, scoreName: s}}}]}"

func (f *fixture) score(cluster string, value int, more ...any) {
	f.Helper()
	f.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $ID-%s}}
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: r, namespace: $ID-%[1]s}
status: {scores: [{name: s, value: %d}], %s}`, cluster, value, fmt.Sprint(more...))
}

func (f *fixture) awaitScores(want ...int64) {
	f.Helper()
	harness.Await(f, "p-decision-1", func(decision *clusterv1beta1.PlacementDecision) error {
		var scores []int64
		for _, cluster := range decision.Status.Decisions {
			scores = append(scores, cluster.Score)
		}
		return harness.Equal("scores", scores, want)
	})
}

func TestTolerationRunsOutWithNoOtherEvent(t *testing.T) {
	f := placementFixture(t)
	backdated := metav1.NewTime(time.Now().Add(-time.Hour)).Rfc3339Copy()
	f.cluster("long-ago", taint("k", clusterv1.TaintEffectNoSelect, backdated))
	f.cluster("recent")
	f.place("tolerations: [{key: k, operator: Exists, tolerationSeconds: 2}]")
	f.awaitDecided("p", "recent")

	harness.Edit(f, "$ID-recent", taint("k", clusterv1.TaintEffectNoSelect, metav1.Time{}))
	f.awaitCount(0, noMatch, "2 tainted")
	added := harness.Find[clusterv1.ManagedCluster](f, "$ID-recent").Spec.Taints[0].TimeAdded
	f.Must(
		harness.Equal("the time was written down", added.IsZero(), false),
		harness.Equal("it left early", time.Since(added.Time) < 2*time.Second, false),
		harness.Equal("the given time",
			harness.Find[clusterv1.ManagedCluster](f, "$ID-long-ago").Spec.Taints[0].TimeAdded.Unix(), backdated.Unix()),
	)

	again := "{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, " +
		"metadata: {name: $ID-recent}, spec: {taints: [{key: k, effect: NoSelect}]}}"
	f.berthApply(again).Succeeded(t)
	got := harness.Find[clusterv1.ManagedCluster](f, "$ID-recent").Spec.Taints[0].TimeAdded
	f.Must(harness.Equal("the time after applying again", got, added))
}

func TestScoreRunsOutWithNoOtherEvent(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 2)
	f.score("c001", 50)
	f.place("numberOfClusters: 1, " + byScore)
	f.awaitDecided("p", "c001")
	end := time.Now().Add(2 * time.Second).Truncate(time.Second)
	f.score("c001", 50, "validUntil: '", end.UTC().Format(time.RFC3339), "'")
	f.awaitDecided("p", "c000")
	f.Must(harness.Equal("it left early", time.Now().Before(end), false))
}

func TestScoresAreSortedAndRateLimited(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 2)
	f.score("c000", 10)
	f.score("c001", 20)
	// A second Placement with no limit shows when the scheduler has seen a score.
	f.Must(f.tryApply(namedPlacementYAML("witness", "sortBy: Score, scoreRateLimit: 0s, "+byScore)))
	f.awaitDecided("witness", "c001", "c000")
	f.place("sortBy: Score, scoreRateLimit: 1h, " + byScore)
	f.awaitScores(20, 10)
	first := f.awaitCount(2, satisfied).Status.LastScoreUpdateTime
	f.Must(harness.Equal("lastScoreUpdateTime is set", first != nil, true))

	f.score("c000", 30)
	f.awaitDecided("witness", "c000", "c001")
	f.awaitScores(20, 10)
	f.cluster("new")
	f.awaitScores(30, 20, 0)

	f.place("sortBy: ClusterName, scoreRateLimit: 2s, " + byScore)
	f.awaitCount(3, satisfied)
	f.score("c001", 40)
	f.awaitScores(30, 40, 0)
	harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		return harness.Equal("lastScoreUpdateTime moved on", p.Status.LastScoreUpdateTime.After(first.Time), true)
	})
}

func TestDecisionGroups(t *testing.T) {
	f := placementFixture(t)
	f.clusters("a", 3)
	f.cluster("z", label("canary", "yes"))
	f.place(`decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 50%,
		decisionGroups: [{groupName: canary, groupClusterSelector: {labelSelector: {matchLabels: {canary: "yes"}}}}]}}`)
	harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		return harness.Equal("groups", p.Status.DecisionGroups, []clusterv1beta1.DecisionGroupStatus{
			{DecisionGroupIndex: 0, DecisionGroupName: "canary", Decisions: []string{"p-decision-1"}, ClustersCount: 1},
			{DecisionGroupIndex: 1, Decisions: []string{"p-decision-2"}, ClustersCount: 2},
			{DecisionGroupIndex: 2, Decisions: []string{"p-decision-3"}, ClustersCount: 1},
		})
	})
	f.Must(harness.Equal("pages", f.decided("p"), [][]string{{"z"}, {"a000", "a001"}, {"a002"}}),
		harness.Equal("labels", f.decisions("p")[1].Labels, map[string]string{
			clusterv1beta1.PlacementLabel: "p", clusterv1beta1.DecisionGroupIndexLabel: "1", clusterv1beta1.DecisionGroupNameLabel: "",
		}))
	f.place("")
	f.awaitDecided("p", "a000", "a001", "a002", "z")

	f.Eventually(func() error {
		var events eventsv1.EventList
		f.Must(f.Hub.Client.List(f.Context(), &events, client.InNamespace(f.Namespace)))
		reasons := sets.New[string]()
		for _, event := range events.Items {
			reasons.Insert(event.Regarding.Kind + " " + event.Reason)
		}
		want := []string{"Placement DecisionCreate", "Placement DecisionDelete", "Placement DecisionUpdate", "Placement ScoreUpdate"}
		return harness.Equal("events", sets.List(reasons), want)
	})
}

func TestOnlyAppliedDecisionsTrackFieldOwners(t *testing.T) {
	f := placementFixture(t)
	f.place("")
	f.awaitCount(0, setsEmpty)
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: PlacementDecision, metadata: {name: applied, labels: {a: b}}}`)
	f.Must(harness.Equal("owners of the scheduler's", len(f.decisions("p")[0].ManagedFields), 0),
		harness.Equal("owners of the applied one", len(harness.Find[clusterv1beta1.PlacementDecision](f, "applied").ManagedFields), 1))
}

func TestSetAndBindingConditions(t *testing.T) {
	f := placementFixture(t)
	expect := func(ofSet, message, ofBinding string) {
		t.Helper()
		if ofSet != "" {
			harness.Await(f, "$ID-main", func(set *clusterv1beta2.ManagedClusterSet) error {
				return hasCondition(set, set.Status.Conditions, ofSet, message)
			})
		}
		harness.Await(f, "$ID-main", func(b *clusterv1beta2.ManagedClusterSetBinding) error {
			return hasCondition(b, b.Status.Conditions, ofBinding)
		})
	}
	expect("ClusterSetEmpty=True/NoClusterMatched", "", "Bound=True/ClusterSetBound")
	f.clusters("c", 2)
	expect("ClusterSetEmpty=False/ClustersSelected", "2 ManagedClusters", "Bound=True/ClusterSetBound")
	harness.Edit(f, "$ID-c000", f.inSet("none"))
	expect("ClusterSetEmpty=False/ClustersSelected", "1 ManagedCluster", "Bound=True/ClusterSetBound")

	// A set that a finalizer holds is still in use, so its status still follows its members.
	harness.Edit(f, "$ID-main", func(set *clusterv1beta2.ManagedClusterSet) { set.Finalizers = []string{"example.com/hold"} })
	harness.Remove[clusterv1beta2.ManagedClusterSet](f, "$ID-main")
	harness.Remove[clusterv1.ManagedCluster](f, "$ID-c001")
	expect("ClusterSetEmpty=True/NoClusterMatched", "", "Bound=True/ClusterSetBound")
	harness.Edit(f, "$ID-main", func(set *clusterv1beta2.ManagedClusterSet) { set.Finalizers = nil })
	expect("", "", "Bound=False/ClusterSetNotFound")

	misnamed := "{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, " +
		"metadata: {name: a}, spec: {clusterSet: b}}"
	f.Must(harness.Contains(fmt.Sprint(f.tryApply(misnamed)), "the same value"))
	f.Must(harness.Contains(fmt.Sprint(f.tryApply(placementYAML("numberOfClusters: -1"))), "cannot be negative"))
}

func TestPlacementForAnotherSchedulerIsLeftAloneButCounted(t *testing.T) {
	f := placementFixture(t)
	f.clusters("c", 2)
	f.apply(`
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: manual, annotations: {cluster.open-cluster-management.io/experimental-scheduling-disable: "true"}}
spec: {}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: PlacementDecision
metadata: {name: by-hand, labels: {cluster.open-cluster-management.io/placement: manual}}
status: {decisions: [{clusterName: $ID-c000, reason: ""}]}`)
	// Decisions arrive on one watch, so once these have been acted on, the one above has been seen.
	f.place("numberOfClusters: 0")
	f.awaitCount(0, noMatch)
	f.place("numberOfClusters: 1")
	f.awaitDecided("p", "c001")
	f.Must(harness.Equal("its decisions", f.decided("manual"), [][]string{{"c000"}}),
		harness.Equal("its conditions", harness.Find[clusterv1beta1.Placement](f, "manual").Status.Conditions, nil))
}

func TestExplainPlacement(t *testing.T) {
	f := placementFixture(t)
	f.cluster("best", label("env", "prod"))
	f.cluster("runner-up", label("env", "prod"))
	f.cluster("tainted", label("env", "prod"), taint("broken", clusterv1.TaintEffectNoSelect, metav1.Now()))
	f.cluster("test", label("env", "test"))
	f.cluster("outside", f.inSet("none"))
	f.score("best", 70)
	f.place("numberOfClusters: 1, predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {env: prod}}}}], " + byScore)
	f.awaitCount(1, satisfied)

	text := strings.ReplaceAll(squeeze(f.Berth("explain", "placement/p", "-n", f.Namespace).Succeeded(t)), f.Namespace+"-", "")
	f.Must(harness.Contains(text,
		"/p is Ready",
		"ADDON/R/S×1",
		"1 best Selected 70 70",
		"2 runner-up NotSelected 0 0 others rank higher",
		"the taint broken:NoSelect is not tolerated",
		"its labels do not match env=prod",
		"outside Dropped - - it is in none of the Placement's sets",
	))

	var explanation placement.Explanation
	f.Must(json.Unmarshal([]byte(f.Berth("explain", "placements", "p", "-n", f.Namespace, "-o", "json").Succeeded(t)), &explanation))
	f.Must(harness.Equal("first cluster", explanation.Clusters[0], schedule.ClusterResult{
		Cluster: f.Namespace + "-best",
		Verdict: schedule.Selected,
		Rank:    1,
		Total:   70,
		Scores:  []schedule.Score{{Prioritizer: "AddOn/r/s", Weight: 1, Score: 70}},
	}))
	f.Berth("explain", "placement/nothing", "-n", f.Namespace).Refused(t, "there is no placement/nothing")
	f.Berth("explain", "pod/p").Refused(t, "cannot explain", "placement")
}

var webAddress = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

func scrape(t *testing.T, p *harness.Process) string {
	t.Helper()
	harness.Must(t, p.AwaitOutput("/metrics"))
	response, err := http.Get(webAddress.FindString(p.Stdout.String()) + "/metrics")
	harness.Must(t, err)
	body, err := io.ReadAll(response.Body)
	harness.Must(t, err, response.Body.Close())
	return string(body)
}

func TestPlacementMetrics(t *testing.T) {
	f := placementFixture(t)
	f.cluster("a")
	f.place(`predicates: [{requiredClusterSelector: {celSelector: {celExpressions: ['managedCluster.metadata.name.endsWith("-a")']}}}]`)
	f.awaitCount(1, satisfied)
	lines := strings.Split(scrape(t, f.Hub.Controllers), "\n")
	for _, name := range []string{"scheduling", "bind", "plugin", "cel_runtime"} {
		counted := regexp.MustCompile(`^scheduling_` + name + `_duration_seconds_count\{name="placement_scheduling".*\} [1-9]`)
		if !slices.ContainsFunc(lines, counted.MatchString) {
			t.Error("nothing matches", counted)
		}
	}
}
