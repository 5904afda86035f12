package schedule

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

func TestPredicatesAreAlternativesOfConjunctions(t *testing.T) {
	const claim = "status: {clusterClaims: [{name: cloud, value: aws}]}"
	f := newFixture(t,
		"both "+withLabels("env: prod")+", "+claim,
		"label "+withLabels("env: prod"),
		"claim "+claim,
		"other "+withLabels("env: edge"),
	)
	f.place(`predicates: [
		{requiredClusterSelector: {labelSelector: {matchLabels: {env: prod}},
			claimSelector: {matchExpressions: [{key: cloud, operator: Exists}]}}},
		{requiredClusterSelector: {labelSelector: {matchLabels: {env: edge}}}}]`).expect("both other")
	check(t, "why", f.results()["label"].Why, "predicates[0]: its claims do not match cloud; predicates[1]: its labels do not match env=edge")
}

func TestCEL(t *testing.T) {
	for expression, want := range map[string]string{
		`managedCluster.metadata.labels["version"].matches("^1\\.3")`:                                          "a",
		`semver(managedCluster.metadata.labels.version).isLessThan(semver("1.30.0"))`:                          "b",
		`managedCluster.?status.?clusterClaims.orValue([]).exists(c, c.value.parseJSON().gpus[0] == "h100")`:   "a",
		`managedCluster.scores("r").exists(s, s.name == "s" && s.value > 50)`:                                  "a",
		`quantity(managedCluster.status.allocatable.memory).isGreaterThan(quantity("1Gi"))`:                    "a",
		`cidr("10.0.0.0/8").containsIP(ip(managedCluster.metadata.labels.address))`:                            "b",
		`url("https://" + managedCluster.metadata.name).getHost().upperAscii() == "B" && [1, 2].isSorted()`:    "b",
		`!format.dns1123Label().validate(managedCluster.metadata.name).hasValue() && "a1".find("[0-9]") != ""`: "a b",
		`managedCluster.metadata.name`: "",
	} {
		t.Run(expression, func(t *testing.T) {
			const withGPUs = `status: {allocatable: {memory: 2Gi}, clusterClaims: [{name: n, value: '{"gpus":["h100"]}'}]}`
			f := newFixture(t,
				"a "+withLabels("version: 1.31.0")+", "+withGPUs,
				"b "+withLabels("version: 1.29.0, address: 10.1.1.1")+", status: {clusterClaims: [{name: n, value: not JSON}]}",
			)
			f.score("a", scored("60")+", validUntil: '2001-01-01T00:00:00Z'")
			f.place(celPredicate(expression)).expect(want)
		})
	}
}

func TestCELFollowsScoresAndStatus(t *testing.T) {
	f := newFixture(t, "a")
	f.place(celPredicate(`managedCluster.scores("r")[0].value > 0`)).expect("")
	check(t, "why", strings.Contains(f.results()["a"].Why, "no AddOnPlacementScore r"), true)
	for _, step := range []struct {
		value string
		due   bool
		want  string
	}{{"1", true, "a"}, {"2", false, "a"}, {"0", true, ""}} {
		f.score("a", scored(step.value))
		f.Evaluate(t.Context())
		check(t, "due at "+step.value, f.TakeChanges().Placements.Has(key), step.due)
		f.expect(step.want)
	}
}

const costly = `[0,1,2,3,4,5,6,7,8,9].all(a, [0,1,2,3,4,5,6,7,8,9].all(b, [0,1,2,3,4,5,6,7,8,9].all(c, [0,1,2,3,4,5,6,7,8,9].all(d,` +
	` [0,1,2,3,4,5,6,7,8,9].all(e, [0,1,2,3,4,5,6,7,8,9].all(f, a + b + c + d + e + f >= 0))))))`

func TestCostlyCELRejectsOnlyThatCluster(t *testing.T) {
	f := newFixture(t, "cheap", "costly")
	f.place(celPredicate(`managedCluster.metadata.name == "cheap" || ` + costly))
	check(t, "decided before its CEL has run", f.Decide(key, "", noon) != nil, false)
	f.expect("cheap")
	check(t, "why", strings.Contains(f.results()["costly"].Why, "cost limit"), true)
}

// pausing holds up an evaluation as a busy machine would, on the clock of synctest. CEL calls Done on its context before it begins.
type pausing struct{ context.Context }

func (p pausing) Done() <-chan struct{} {
	time.Sleep(50 * time.Millisecond)
	return p.Context.Done()
}

func TestOnlyCostlyCELSharesOneCore(t *testing.T) {
	for name, c := range map[string]struct {
		expression, clusters string
		want                 bool
	}{
		"cheap, and slow once":      {"true", "a", false},
		"cheap, and slow each time": {"true", "a b c d e f", true},
		"of a high cost":            {costly, "a", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, strings.Fields(c.clusters)...).place(celPredicate(c.expression))
			evaluation := f.TakeChanges().Evaluations[0]
			f.BeginEvaluation(evaluation)
			evaluation.Run(pausing{t.Context()}, func(time.Duration) {})
			check(t, name, evaluation.filter.isCostly(), c.want)
		})
	}
}

func TestCELCannotMakeHugeStrings(t *testing.T) {
	long := `"` + strings.Repeat("a", 2000) + `"`
	for _, expression := range []string{
		long + `.replace("a", ` + long + `)`, long + `.split("").join(` + long + `)`,
		`"%s".format([` + long + `.split("").map(x, ` + long + `)])`, `("%." + "999999999f").format([1.0])`,
	} {
		why := newFixture(t, "a").place(celPredicate(expression + ` != ""`)).results()["a"].Why
		check(t, "refused before it ran", strings.Contains(why, "would make a string"), true)
	}
	newFixture(t, "a").place(celPredicate(`"%s".format([["a-b".replace("-", "+"), ["c"].join()].join("/")]) == "a+b/c"`)).expect("a")
}

func TestEvaluationStopsWhenNobodyWantsIt(t *testing.T) {
	f := newFixture(t, "a", "b", "c").place(celPredicate("true"))
	evaluation := f.TakeChanges().Evaluations[0]
	evaluated := 0
	f.BeginEvaluation(evaluation)
	evaluation.Run(context.WithoutCancel(t.Context()), func(time.Duration) {
		evaluated++
		f.SetPlacement(key, nil)
	})
	check(t, "clusters evaluated", evaluated, 1)
}

func TestTaints(t *testing.T) {
	const (
		aMinuteAgo   = "effect: NoSelect, timeAdded: '2026-01-01T11:59:00Z'"
		shortAndLong = "{key: k, tolerationSeconds: 1}, {key: k, tolerationSeconds: 99}"
	)
	for name, c := range map[string]struct {
		taint, tolerations string
		stays, joins       bool
	}{
		"NoSelect evicts":            {"effect: NoSelect", "", false, false},
		"NoSelectIfNew spares":       {"effect: NoSelectIfNew", "", true, false},
		"PreferNoSelect passes":      {"effect: PreferNoSelect", "", true, true},
		"an equal value":             {"effect: NoSelect, value: v", "{key: k, value: v}", true, true},
		"another value":              {"effect: NoSelect, value: v", "{key: k, value: w}", false, false},
		"another key":                {"effect: NoSelect", "{key: j, operator: Exists}", false, false},
		"another effect":             {"effect: NoSelect", "{key: k, effect: NoSelectIfNew}", false, false},
		"everything":                 {"effect: NoSelect, value: v", "{operator: Exists}", true, true},
		"time left":                  {aMinuteAgo, "{key: k, tolerationSeconds: 61}", true, true},
		"time just up":               {aMinuteAgo, "{key: k, tolerationSeconds: 60}", false, false},
		"one of two has time left":   {aMinuteAgo, shortAndLong, true, true},
		"no timeAdded counts as now": {"effect: NoSelect", "{key: k, tolerationSeconds: 1}", true, true},
		"the longest time":           {aMinuteAgo, "{key: k, tolerationSeconds: 9223372036854775807}", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "old").place("tolerations: [" + c.tolerations + "]")
			f.expect("old")
			f.cluster("old " + withTaint(c.taint))
			f.cluster("new " + withTaint(c.taint))
			results := f.results()
			check(t, "stays, joins", []bool{results["old"].Verdict == Selected, results["new"].Verdict == Selected}, []bool{c.stays, c.joins})
		})
	}
}

func TestResultExpiresWithTheLastLiveToleration(t *testing.T) {
	f := newFixture(t, "a "+withTaint("effect: NoSelect, timeAdded: '2026-01-01T12:00:00Z'"))
	f.place("tolerations: [{key: k, tolerationSeconds: 10}, {operator: Exists, tolerationSeconds: 30}]")
	f.now = f.expect("a").Expires
	check(t, "expiry", f.now, noon.Add(30*time.Second))
	check(t, "message", f.expect("").Message, "none selected; 1 in its sets: 1 tainted")
}

func TestInvalidSpecs(t *testing.T) {
	predicate := func(selector, operator string) string {
		return "predicates: [{requiredClusterSelector: {" + selector + ": {matchExpressions: [{key: a, operator: " + operator + "}]}}}]"
	}
	for spec, want := range map[string]string{
		predicate("labelSelector", "Near"):                                    "spec.predicates[0].requiredClusterSelector.labelSelector",
		predicate("claimSelector", "In"):                                      "claimSelector",
		celPredicate("cluster.name"):                                          "celExpressions[0]: undeclared reference",
		"tolerations: [{value: v}]":                                           "give a key",
		"tolerations: [{key: k, operator: Exists, value: v}]":                 "takes no value",
		"tolerations: [{key: k, operator: exists}]":                           "use Equal or Exists",
		"prioritizerPolicy: {mode: Sum}":                                      "use Additive or Exact",
		exact("{weight: 1}"):                                                  "scoreCoordinate is missing",
		exact(builtIn("Cheapest", "1")):                                       `unknown prioritizer "Cheapest"`,
		exact("{scoreCoordinate: {type: AddOn}}"):                             "addOn is missing",
		"decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: -3}}":   "is not a size",
		"numberOfClusters: -1":                                                "negative",
		"scoreRateLimit: 9999999999h":                                         "scoreRateLimit",
		"decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: half}}": "clustersPerDecisionGroup",
	} {
		err := Compile(decode[clusterv1beta1.PlacementSpec](t, spec)).Err
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}
