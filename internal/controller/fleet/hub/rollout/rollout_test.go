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

func paceOf(text string) (Pace, error) {
	var strategy clusterv1alpha1.RolloutStrategy
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &strategy); err != nil {
		return Pace{}, err
	}
	return PaceOf(strategy, &clusterv1beta1.GroupStrategy{
		ClustersPerDecisionGroup: intstr.FromInt32(3), DecisionGroups: []clusterv1beta1.DecisionGroup{{GroupName: "g1"}},
	})
}

// fleetOf takes a letter for each cluster's state, with spaces between groups. They are named a, b and so on, and changed a minute ago.
func fleetOf(states string) (clusters []Cluster) {
	for index, group := range strings.Fields(states) {
		for _, letter := range group {
			clusters = append(clusters, Cluster{
				Name: string(rune('a' + len(clusters))), Group: index, GroupName: fmt.Sprint("g", index),
				State: State(max(0, strings.IndexRune("wurf", letter))), Ailing: letter == 'a', Since: now.Add(-time.Minute),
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
		again                               time.Duration
	}{
		{"All ignores failures", "%s", "", "fw uw", "bd", false, 0},
		{"the group size is the default concurrency", "%s", "type: Progressive", "uwwww", "bc", false, 0},
		{"a percentage is rounded up", "type: Progressive, progressive: {%s}", "maxConcurrency: 25%", "wwwww", "ab", false, 0},
		{"a failure within the budget frees its place", one, "maxFailures: 1", "fww", "b", false, 0},
		{"one that ails with an older template goes first", one, "", "wa", "b", false, 0},
		{"one more halts", one, "maxFailures: 1", "ffw", "", true, 0},
		{"a soak holds its place", one, "minSuccessTime: 90s", "rw", "", false, 30 * time.Second},
		{"until it is over", one, "minSuccessTime: 1m", "rw", "b", false, 0},
		{"a deadline is awaited", one, "progressDeadline: 2m", "uw", "", false, time.Minute},
		{"and then is a failure", one, "progressDeadline: 1m", "uw", "", true, 0},
		{"a mandatory group goes first, and whole", one, "mandatoryDecisionGroups: [{groupName: g1}]", "w ww", "bc", false, 0},
		{"it has no budget", one, "maxFailures: 5, mandatoryDecisionGroups: [{groupIndex: 1}]", "w rf", "", true, 0},
		{"a group waits for the one before", perGroup, "", "ru ww", "", false, 0},
		{"each group has its budget", perGroup, "maxFailures: 50%", "rf fr ww w", "ef", false, 0},
		{"a later group's failure halts an earlier one's newcomer", perGroup, "", "rw f", "", true, 0},
	} {
		pace, err := paceOf(fmt.Sprintf(c.form, c.settings))
		step := pace.Next(fleetOf(c.states), now)
		if err != nil || strings.Join(step.Start, "") != c.start || (len(step.Halts) > 0) != c.halted || max(0, step.Again.Sub(now)) != c.again {
			t.Errorf("%s: %+v, %v", c.name, step, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for strategy, want := range map[string]string{
		"progressive: {}": "its type is All",
		"type: Progressive, progressivePerGroup: {}":                                  "the settings of another",
		"type: Progressive, progressive: {maxConcurrency: -1}":                        "maxConcurrency is -1",
		"type: Progressive, progressive: {maxFailures: some}":                         "maxFailures is some",
		"type: Progressive, progressive: {progressDeadline: 1d}":                      "progressDeadline",
		"type: Progressive, progressive: {mandatoryDecisionGroups: [{groupName: x}]}": `no decision group "x"`,
	} {
		if _, err := paceOf(strategy); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", strategy, err)
		}
	}
}

func TestRolloutKeepsItsLimitsAndEnds(t *testing.T) {
	property.Check(t, 500, func(t *rapid.T) {
		limit, budget := rapid.IntRange(1, 4).Draw(t, "limit"), rapid.IntRange(0, 2).Draw(t, "budget")
		pace, err := paceOf(fmt.Sprintf("type: Progressive, progressive: {maxConcurrency: %d, maxFailures: %d}", limit, budget))
		if err != nil {
			t.Fatal(err)
		}
		clusters := fleetOf(rapid.StringMatching("w{1,5}( w{1,5}){0,2}").Draw(t, "fleet"))
		for {
			for _, name := range pace.Next(clusters, now).Start {
				clusters[name[0]-'a'].State = UnderWay
			}
			in := map[State][]int{}
			for i, cluster := range clusters {
				in[cluster.State] = append(in[cluster.State], i)
			}
			if len(in[UnderWay]) > limit || len(in[Failed]) > budget+limit || len(in[Waiting]) > 0 && len(in[UnderWay]) < limit && len(in[Failed]) <= budget {
				t.Fatal(in)
			} else if len(in[UnderWay]) == 0 {
				return
			}
			clusters[rapid.SampledFrom(in[UnderWay]).Draw(t, "ends")].State = rapid.SampledFrom([]State{Ready, Ready, Failed}).Draw(t, "as")
		}
	})
}
