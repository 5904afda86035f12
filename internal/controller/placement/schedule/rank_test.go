package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestBalanceArithmetic(t *testing.T) {
	f := newFixture(t, "a", "b", "c", "d").place("numberOfClusters: 1, " + exact(builtIn("Balance", "1")))
	f.others("one", "a", "b", "c")
	f.others("two", "a", "b")
	f.others("three", "a")
	check(t, "scores", f.totals(), map[string]int64{"a": -100, "b": -32, "c": 32, "d": 100})
	f.expect("d")
	check(t, "its own selection counts", f.totals()["d"] != 100, false)

	// The busiest cluster sets the scale even if it is no candidate.
	for i := range 4 {
		f.others(fmt.Sprint(i), "elsewhere")
	}
	check(t, "scores", f.totals(), map[string]int64{"a": -50, "b": 0, "c": 50, "d": 100})
}

func TestResourceArithmetic(t *testing.T) {
	f := newFixture(t, "a "+withCPU("1"), "b "+withCPU("2"), "c "+withCPU("3500m"), "d "+withCPU("4"),
		"nocapacity status: {allocatable: {cpu: 99}}", "tainted "+withCPU("99")+", "+withTaint("effect: NoSelect"))
	f.place(exact(builtIn("ResourceAllocatableCPU", "1")))
	check(t, "scores", f.totals(), map[string]int64{"a": -100, "b": -33, "c": 66, "d": 100, "nocapacity": 0, "tainted": 0})

	const memory = "status: {capacity: {memory: 2Gi}, allocatable: {memory: 1Gi}}"
	f = newFixture(t, "a "+memory, "b "+memory).place(exact(builtIn("ResourceAllocatableMemory", "-2")))
	check(t, "equal clusters", f.totals(), map[string]int64{"a": -200, "b": -200})
}

func TestWeights(t *testing.T) {
	for policy, want := range map[string]int64{
		"":                                100,
		exact():                           0,
		additive(addOn("2")):              120,
		additive(builtIn("Balance", "0")): 0,
		exact(addOn("2"), addOn("3")):     50,
		exact(builtIn("Balance", "5"), builtIn("Balance", "2")): 200,
	} {
		f := newFixture(t, "a")
		f.score("a", scored("10"))
		check(t, policy, f.place(policy).totals()["a"], want)
	}
}

func TestTiesGoByName(t *testing.T) {
	f := newFixture(t, "c", "b", "d").place("numberOfClusters: 2, " + exact())
	f.expect("b c")
	f.cluster("a")
	f.expect("a b")
}

func TestAddOnScoreExpires(t *testing.T) {
	f := newFixture(t, "a", "b").place("numberOfClusters: 1, " + exact(addOn("1")))
	f.score("b", scored("5")+", validUntil: '2026-01-01T12:01:00Z'")
	f.now = noon.Add(time.Minute)
	f.now = f.expect("b").Expires
	f.expect("a")
}

func TestSteadyHoldsUntilOtherScoresOutweighIt(t *testing.T) {
	f := newFixture(t, "a", "b").place("numberOfClusters: 1, " + additive(addOn("2")))
	check(t, "score", f.expect("a").Selected[0].Score, 100)
	f.score("b", scored("50"))
	f.expect("a")
	f.score("b", scored("51"))
	check(t, "score", f.expect("b").Selected[0].Score, 202)
}

func TestBalanceNeverEvicts(t *testing.T) {
	for _, policy := range []string{"", exact(builtIn("Balance", "10"))} {
		f := newFixture(t, "a", "b", "c").place("numberOfClusters: 1, " + policy)
		f.expect("a")
		f.others("one", "a", "b")
		check(t, "others' decisions make it due", len(f.TakeChanges().Placements), 0)
		f.expect("a")
		check(t, "why", strings.Contains(f.results()["c"].Why, "no vacancy"), true)
		f.place("numberOfClusters: 2, " + policy).expect("a c")
	}
}

func TestAClusterThatBalanceChoseKeepsItsPlace(t *testing.T) {
	f := newFixture(t, "busy", "idle")
	f.score("busy", scored("60"))
	f.others("one", "busy")
	f.place("numberOfClusters: 1, " + exact(addOn("1"), builtIn("Balance", "1"))).expect("idle")
	f.others("one", "idle")
	f.expect("idle")

	f.score("busy", scored("61"))
	f.expect("busy")
	check(t, "bonus once it is not needed", f.bonus, "")
}

func TestTheLeadIsNoMoreThanTheGap(t *testing.T) {
	f := newFixture(t, "busy", "idle")
	f.score("busy", scored("100"))
	f.score("idle", scored("-50"))
	f.others("one", "busy")
	f.place("numberOfClusters: 1, " + additive(addOn("1"))).expect("idle")
	f.others("one")
	f.expect("idle")
	check(t, "why", f.results()["busy"].Why, "there is no vacancy, and without Balance it is not over 150 ahead of idle")
	f.score("idle", scored("-51"))
	f.expect("busy")
}

func TestPercentageRoundsUpOnlyAFraction(t *testing.T) {
	f := newFixture(t, strings.Fields("a b c d e f g h i j k l m n o p q r s t u v w x y")...)
	f.place("decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 28%}}")
	check(t, "size", len(f.Decide(key, "", noon).Groups()[0].Clusters), 7)
}

func TestEditingPrioritizersEndsTheLead(t *testing.T) {
	f := newFixture(t, "busy", "idle")
	f.score("busy", scored("60"))
	f.others("one", "busy")
	f.place("numberOfClusters: 1, " + exact(addOn("1"), builtIn("Balance", "1"))).expect("idle")
	f.others("one")
	f.place("numberOfClusters: 1, " + exact(addOn("1"), builtIn("Balance", "2"))).expect("busy")
}

func TestPreferNoSelectRanksLast(t *testing.T) {
	f := newFixture(t, "a", "b").place("numberOfClusters: 1, " + additive(addOn("10")))
	f.score("a", scored("100"))
	f.expect("a")
	f.cluster("a " + withTaint("effect: PreferNoSelect"))
	f.expect("b")
	f.place("numberOfClusters: 2").expect("a b")
	f.place("numberOfClusters: 1, tolerations: [{key: k}], " + exact(addOn("1"))).expect("a")
}

func spreadOver(constraints ...string) string {
	var terms []string
	for _, constraint := range constraints {
		var key, when string
		var skew int
		_, _ = fmt.Sscan(constraint, &key, &skew, &when)
		terms = append(terms, fmt.Sprintf("{topologyKey: %s, topologyKeyType: Label, maxSkew: %d, whenUnsatisfiable: %s}", key, skew, when))
	}
	return "spreadPolicy: {spreadConstraints: [" + strings.Join(terms, ", ") + "]}"
}

// zoned makes clusters whose zone is the first letter of their name.
func zoned(names string) (clusters []string) {
	for name := range strings.FieldsSeq(names) {
		clusters = append(clusters, name+" "+withLabels("zone: "+name[:1]))
	}
	return clusters
}

func TestSpread(t *testing.T) {
	for spec, want := range map[string]string{
		"numberOfClusters: 3, " + spreadOver("zone 1 DoNotSchedule"):  "a1 b1 c1",
		"numberOfClusters: 3, " + spreadOver("zone 2 DoNotSchedule"):  "a1 a2 b1",
		"numberOfClusters: 7, " + spreadOver("zone 1 DoNotSchedule"):  "a1 a2 b1 b2 c1",
		"numberOfClusters: 7, " + spreadOver("zone 1 ScheduleAnyway"): "a1 a2 a3 b1 b2 b3 c1",
		spreadOver("zone 1 DoNotSchedule"):                            "a1 a2 b1 b2 c1",
		spreadOver("zone 1 ScheduleAnyway"):                           "0 a1 a2 a3 a4 b1 b2 b3 c1",
	} {
		t.Run(spec, func(t *testing.T) {
			newFixture(t, append(zoned("a1 a2 a3 a4 b1 b2 b3 c1"), "0")...).place(spec).expect(want)
		})
	}
}

func TestSpreadByClaim(t *testing.T) {
	in := func(zone string) string { return " status: {clusterClaims: [{name: zone, value: " + zone + "}]}" }
	newFixture(t, "a"+in("one"), "b"+in("one"), "c"+in("two")).
		place("numberOfClusters: 2, " + strings.Replace(spreadOver("zone 1 DoNotSchedule"), "Label", "Claim", 1)).expect("a c")
}

func TestSpreadMovesNoMoreThanItMust(t *testing.T) {
	for _, when := range []string{"DoNotSchedule", "ScheduleAnyway"} {
		f := newFixture(t, zoned("a2 a3 b2 b3")...).place("numberOfClusters: 4, " + spreadOver("zone 1 "+when))
		f.expect("a2 a3 b2 b3")
		f.others("one", "a2", "a3", "b2", "b3")
		for _, cluster := range zoned("a1 b1 c1 c2") {
			f.cluster(cluster)
		}
		f.expect("a2 a3 b2 c1")
	}
}

func TestEarlierSpreadConstraintWins(t *testing.T) {
	clusters := []string{
		"a " + withLabels("zone: p, cloud: p"),
		"b " + withLabels("zone: p, cloud: q"),
		"c " + withLabels("zone: q, cloud: p"),
	}
	const two = "numberOfClusters: 2, "
	// Together b and c satisfy both, which the best cluster does not with either.
	newFixture(t, clusters...).place(two + spreadOver("zone 1 ScheduleAnyway", "cloud 1 ScheduleAnyway")).expect("b c")
	newFixture(t, clusters...).place(two + spreadOver("zone 1 DoNotSchedule", "cloud 1 DoNotSchedule")).expect("b c")

	clusters = []string{clusters[0], clusters[1], "c " + withLabels("zone: q")}
	newFixture(t, clusters...).place(two + spreadOver("zone 1 ScheduleAnyway", "cloud 1 ScheduleAnyway")).expect("a c")
	newFixture(t, clusters...).place(two + spreadOver("cloud 1 ScheduleAnyway", "zone 1 ScheduleAnyway")).expect("a b")
}

func TestGroups(t *testing.T) {
	const named = "decisionGroups: [" +
		"{groupName: canary, groupClusterSelector: {labelSelector: {matchLabels: {zone: b}}}}, " +
		"{groupName: none, groupClusterSelector: {labelSelector: {matchLabels: {zone: b}}}}]"
	strategy := func(fields string) string { return "decisionStrategy: {groupStrategy: {" + fields + "}}" }
	for spec, want := range map[string]string{
		"":                                      ":a1,a2,b1,b2,b3",
		"numberOfClusters: 0":                   ":",
		strategy("clustersPerDecisionGroup: 2"): ":a1,a2 :b1,b2 :b3",
		strategy("clustersPerDecisionGroup: '4'"):                 ":a1,a2,b1,b2 :b3",
		strategy("clustersPerDecisionGroup: 41%"):                 ":a1,a2,b1 :b2,b3",
		strategy("clustersPerDecisionGroup: 0"):                   ":a1,a2,b1,b2,b3",
		strategy(named):                                           "canary:b1,b2,b3 :a1,a2",
		strategy(named + ", clustersPerDecisionGroup: 2"):         "canary:b1,b2 canary:b3 :a1,a2",
		strategy(named) + ", sortBy: Score, " + exact(addOn("1")): "canary:b3,b1,b2 :a1,a2",
	} {
		f := newFixture(t, zoned("b3 b2 b1 a2 a1")...).place(spec)
		f.score("b3", scored("1"))
		var groups []string
		for _, group := range f.Decide(key, "", noon).Groups() {
			var names []string
			for _, choice := range group.Clusters {
				names = append(names, choice.Name)
			}
			groups = append(groups, group.Name+":"+strings.Join(names, ","))
		}
		check(t, spec, strings.Join(groups, " "), want)
	}
}

func TestOnlyAffectedPlacementsAreDue(t *testing.T) {
	const inA = "predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {zone: a}}}}], numberOfClusters: 1"
	inAByCPU := inA + ", " + additive(builtIn("ResourceAllocatableCPU", "1"))
	for name, c := range map[string]struct {
		spec, change string
		due          bool
	}{
		"resources that it does not score": {inA, "a1 " + withLabels("zone: a") + ", " + withCPU("2"), false},
		"resources that it scores":         {inAByCPU, "a2 " + withLabels("zone: a") + ", " + withCPU("2"), true},
		"a label that it does not read":    {inA, "a1 " + withLabels("zone: a, more: labels"), false},
		"a taint on its cluster":           {inA, "a1 " + withLabels("zone: a") + ", " + withTaint("effect: NoSelect"), true},
		"a taint on a spare cluster":       {inA, "a2 " + withLabels("zone: a") + ", " + withTaint("effect: NoSelect"), false},
		"a new cluster elsewhere":          {inA, "b2 " + withLabels("zone: b"), false},
		"a cluster that moves in":          {inA, "b1 " + withLabels("zone: a"), true},
		"a scored cluster that moves out":  {inAByCPU, "a2 " + withLabels("zone: b"), true},
	} {
		f := newFixture(t, zoned("a1 a2 b1")...).place(c.spec)
		f.expect("a1")
		f.cluster(c.change)
		check(t, name, f.TakeChanges().Placements.Has(key), c.due)
	}
}
