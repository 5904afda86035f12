package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/test/property"
)

var now = time.Unix(1e9, 0)

func strategyOf(text string) (Strategy, error) {
	var strategy clusterv1alpha1.RolloutStrategy
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &strategy); err != nil {
		return Strategy{}, err
	}
	return ParseStrategy(strategy, &clusterv1beta1.GroupStrategy{
		ClustersPerDecisionGroup: intstr.FromInt32(3), DecisionGroups: []clusterv1beta1.DecisionGroup{{GroupName: "g1"}},
	})
}

// fleetOf takes a letter for each cluster's state, with spaces between groups. They are named a, b and so on, and changed a minute ago.
func fleetOf(states string) (clusters []Cluster) {
	for index, group := range strings.Fields(states) {
		for _, letter := range group {
			clusters = append(clusters, Cluster{
				Name:      string(rune('a' + len(clusters))),
				Group:     index,
				GroupName: fmt.Sprint("g", index),
				State:     State(max(0, strings.IndexRune("wurf", letter))),
				Unhealthy: letter == 'a',
				Since:     now.Add(-time.Minute),
			})
		}
	}
	return clusters
}

func TestNext(t *testing.T) {
	const one, perGroup = "type: Progressive, progressive: {maxConcurrency: 1, %s}", "type: ProgressivePerGroup, progressivePerGroup: {%s}"
	for _, c := range []struct {
		name, form, settings, states, start string
		halted                              bool
		requeueAfter                        time.Duration
	}{
		{"All ignores failures", "%s", "", "fw uw", "bd", false, 0},
		{"the group size is the default concurrency", "%s", "type: Progressive", "uwwww", "bc", false, 0},
		{"a percentage is rounded up", "type: Progressive, progressive: {%s}", "maxConcurrency: 25%", "wwwww", "ab", false, 0},
		{"a failure within the budget frees its place", one, "maxFailures: 1", "fww", "b", false, 0},
		{"one that is unhealthy with an older template goes first", one, "", "wa", "b", false, 0},
		{"one more halts", one, "maxFailures: 1", "ffw", "", true, 0},
		{"minSuccessTime holds its place", one, "minSuccessTime: 90s", "rw", "", false, 30 * time.Second},
		{"until it is over", one, "minSuccessTime: 1m", "rw", "b", false, 0},
		{"a deadline is awaited", one, "progressDeadline: 2m", "uw", "", false, time.Minute},
		{"and then is a failure", one, "progressDeadline: 1m", "uw", "", true, 0},
		{"a mandatory group goes first, and whole", one, "mandatoryDecisionGroups: [{groupName: g1}]", "w ww", "bc", false, 0},
		{"it has no budget", one, "maxFailures: 5, mandatoryDecisionGroups: [{groupIndex: 1}]", "w rf", "", true, 0},
		{"a group waits for the one before", perGroup, "", "ru ww", "", false, 0},
		{"each group has its budget", perGroup, "maxFailures: 50%", "rf fr ww w", "ef", false, 0},
		{"a later group's failure halts an earlier one's newcomer", perGroup, "", "rw f", "", true, 0},
	} {
		strategy, err := strategyOf(fmt.Sprintf(c.form, c.settings))
		step := strategy.Next(fleetOf(c.states), now)
		halted := len(step.Halts) > 0
		requeueAfter := max(0, step.RequeueAt.Sub(now))
		if err != nil || strings.Join(step.Start, "") != c.start || halted != c.halted || requeueAfter != c.requeueAfter {
			t.Errorf("%s: %+v, %v", c.name, step, err)
		}
	}
}

func TestInvalidStrategiesAreNamed(t *testing.T) {
	for strategy, want := range map[string]string{
		"progressive: {}": "its type is All",
		"type: Progressive, progressivePerGroup: {}":                                  "the settings of another",
		"type: Progressive, progressive: {maxConcurrency: -1}":                        "maxConcurrency is -1",
		"type: Progressive, progressive: {maxFailures: some}":                         "maxFailures is some",
		"type: Progressive, progressive: {progressDeadline: 1d}":                      "progressDeadline",
		"type: Progressive, progressive: {mandatoryDecisionGroups: [{groupName: x}]}": `no decision group "x"`,
	} {
		if _, err := strategyOf(strategy); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", strategy, err)
		}
	}
}

func TestRolloutKeepsItsLimitsAndEnds(t *testing.T) {
	property.Check(t, 500, func(t *rapid.T) {
		limit, budget := rapid.IntRange(1, 4).Draw(t, "limit"), rapid.IntRange(0, 2).Draw(t, "budget")
		strategy, err := strategyOf(fmt.Sprintf("type: Progressive, progressive: {maxConcurrency: %d, maxFailures: %d}", limit, budget))
		if err != nil {
			t.Fatal(err)
		}
		clusters := fleetOf(rapid.StringMatching("w{1,5}( w{1,5}){0,2}").Draw(t, "fleet"))
		for {
			for _, name := range strategy.Next(clusters, now).Start {
				clusters[name[0]-'a'].State = Progressing
			}
			in := map[State][]int{}
			for i, cluster := range clusters {
				in[cluster.State] = append(in[cluster.State], i)
			}
			exceedsLimits := len(in[Progressing]) > limit || len(in[Failed]) > budget+limit
			wastesPlace := len(in[Waiting]) > 0 && len(in[Progressing]) < limit && len(in[Failed]) <= budget
			if exceedsLimits || wastesPlace {
				t.Fatal(in)
			}
			if len(in[Progressing]) == 0 {
				return
			}
			ending := rapid.SampledFrom(in[Progressing]).Draw(t, "ends")
			clusters[ending].State = rapid.SampledFrom([]State{Ready, Ready, Failed}).Draw(t, "as")
		}
	})
}

func TestWhichFailuresHalt(t *testing.T) {
	strategy, err := strategyOf("type: Progressive")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		cluster Cluster
		halts   bool
	}{
		"an excused one":              {Cluster{State: Failed, Excused: true}, false},
		"a deselected cluster's":      {Cluster{State: Failed, Deselected: true}, true},
		"a cluster that leaves early": {Cluster{State: Progressing, Deselected: true, Interrupted: true}, true},
		"one that leaves when ready":  {Cluster{State: Ready, Deselected: true, Interrupted: true}, false},
	} {
		step := strategy.Next(append(fleetOf("w"), c.cluster), now)
		if (len(step.Halts) > 0) != c.halts || (len(step.Start) == 0) != c.halts {
			t.Errorf("%s: %+v", name, step)
		}
	}
}
