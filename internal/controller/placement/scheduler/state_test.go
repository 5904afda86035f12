package scheduler

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/schedule"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func pagesOf(cluster string, score int64) []decisions.Page {
	return decisions.Paginate("web", []schedule.Group{{Clusters: []schedule.Choice{{Name: cluster, Score: score}}}})
}

// scoredPlacement ranks by CPU, has a current status, and had its scores written at noon.
func scoredPlacement() (*clusterv1beta1.Placement, *placementState) {
	placement := &clusterv1beta1.Placement{}
	placement.Name = "web"
	placement.Spec.ScoreRateLimit = "1m"
	placement.Spec.PrioritizerPolicy.Configurations = []clusterv1beta1.PrioritizerConfig{
		{ScoreCoordinate: &clusterv1beta1.ScoreCoordinate{BuiltIn: "ResourceAllocatableCPU"}, Weight: 1},
	}
	Conditions(placement).Set(clusterv1beta1.PlacementConditionSatisfied, true, schedule.ReasonAll, "")
	return placement, &placementState{policy: schedule.Compile(&placement.Spec), lastScoreUpdate: noon}
}

func TestScoreRateLimit(t *testing.T) {
	early := noon.Add(10 * time.Second)
	allowed := noon.Add(time.Minute)
	for name, c := range map[string]struct {
		cluster     string
		score       int64
		specChanged bool
		now         time.Time
		expires     time.Time

		wantScore      int64
		wantNextChange time.Time
		wantLastUpdate time.Time
	}{
		"the same score":          {cluster: "a", score: 10, now: allowed, wantScore: 10, wantLastUpdate: noon},
		"a new score in time":     {cluster: "a", score: 20, now: allowed, wantScore: 20, wantLastUpdate: allowed},
		"a new score too early":   {cluster: "a", score: 20, now: early, wantScore: 10, wantLastUpdate: noon, wantNextChange: allowed},
		"a new cluster":           {cluster: "b", score: 20, now: early, wantScore: 20, wantLastUpdate: early},
		"a new score and an edit": {cluster: "a", score: 20, now: early, specChanged: true, wantScore: 20, wantLastUpdate: early},
		"a toleration ends before the limit": {
			cluster: "a", score: 20, now: noon, expires: early,
			wantScore: 10, wantLastUpdate: noon, wantNextChange: early,
		},
	} {
		t.Run(name, func(t *testing.T) {
			placement, state := scoredPlacement()
			if c.specChanged {
				placement.Generation++
			}
			result := &schedule.Result{Selected: []schedule.Choice{{Name: c.cluster, Score: c.score}}, Expires: c.expires}
			nextChange := state.plan(placement, decisions.Stored{Pages: pagesOf("a", 10)}, result, c.now)
			same(t, "desired", state.desired, pagesOf(c.cluster, c.wantScore))
			same(t, "next change", nextChange, c.wantNextChange)
			same(t, "last update before the write", state.lastScoreUpdate, noon)
			state.commitScoreUpdate()
			same(t, "last update", state.lastScoreUpdate, c.wantLastUpdate)
		})
	}
}

func TestInvalidSpecKeepsTheLastDecisions(t *testing.T) {
	empty := decisions.Paginate("web", []schedule.Group{{}})
	for name, c := range map[string]struct {
		remembered, stored, want []decisions.Page
		reason                   string
	}{
		"as remembered":   {remembered: pagesOf("a", 0), stored: pagesOf("b", 0), want: pagesOf("a", 0), reason: schedule.ReasonNotAll},
		"after a restart": {stored: pagesOf("b", 0), want: pagesOf("b", 0), reason: schedule.ReasonNotAll},
		"never valid":     {want: empty, reason: schedule.ReasonNoneMatched},
	} {
		placement, state := scoredPlacement()
		state.desired = c.remembered
		state.plan(placement, decisions.Stored{Pages: c.stored}, nil, noon)
		same(t, name, state.desired, c.want)
		same(t, name, summarize(state.desired, nil).reason, c.reason)
	}
}

func TestDeletedDecisionStillCounts(t *testing.T) {
	state := &placementState{desired: pagesOf("a", 0), bonus: "remembered"}
	clusters, bonus := state.currentSelection(decisions.Stored{})
	same(t, "clusters after a deletion", sets.List(clusters), []string{"a"})
	same(t, "bonus after a deletion", bonus, "remembered")

	clusters, bonus = state.currentSelection(decisions.Stored{Pages: pagesOf("b", 0), SteadyBonus: "stored"})
	same(t, "clusters", sets.List(clusters), []string{"b"})
	same(t, "bonus", bonus, "stored")
}
