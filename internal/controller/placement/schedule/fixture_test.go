package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/yaml"
)

var (
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	key  = Key{Namespace: "ns", Name: "p"}
)

type fatalfer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func decode[T any](t fatalfer, fields string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), value); err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return value
}

func check[T any](t fatalfer, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Choice{})); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// fixture is a model whose one set has every cluster, and is bound where the Placement p is.
type fixture struct {
	*Model

	t     *testing.T
	now   time.Time
	bonus SteadyBonus
}

// newFixture takes clusters as "NAME FIELDS".
func newFixture(t *testing.T, clusters ...string) *fixture {
	f := &fixture{Model: NewModel(), t: t, now: noon}
	const all = "metadata: {name: all}, spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {}}}"
	f.SetClusterSet("all", decode[clusterv1beta2.ManagedClusterSet](t, all))
	f.SetBinding(Key{Namespace: key.Namespace, Name: "all"}, true)
	for _, cluster := range clusters {
		f.cluster(cluster)
	}
	return f
}

func (f *fixture) cluster(description string) {
	name, fields, _ := strings.Cut(description, " ")
	cluster := decode[clusterv1.ManagedCluster](f.t, fields)
	cluster.Name = name
	f.SetCluster(name, cluster)
}

func (f *fixture) score(cluster, status string) {
	f.SetScore(Key{Namespace: cluster, Name: "r"}, decode[clusterv1alpha1.AddOnPlacementScore](f.t, "status: {"+status+"}"))
}

func (f *fixture) others(name string, clusters ...string) {
	f.SetSelected(Key{Namespace: "other", Name: name}, sets.New(clusters...))
}

func (f *fixture) place(spec string) *fixture {
	policy := Compile(decode[clusterv1beta1.PlacementSpec](f.t, spec))
	if policy.Err != nil {
		f.t.Fatal(policy.Err)
	}
	f.SetPlacement(key, policy)
	return f
}

// expect decides, checks the selected names and records them.
func (f *fixture) expect(names string) *Result {
	f.t.Helper()
	f.Evaluate(f.t.Context())
	result := f.Decide(key, f.bonus, f.now)
	check(f.t, "selection", strings.Join(sets.List(result.Names()), " "), names)
	f.SetSelected(key, result.Names())
	f.bonus = result.SteadyBonus
	f.TakeChanges()
	return result
}

func (f *fixture) results() map[string]ClusterResult {
	f.Evaluate(f.t.Context())
	_, results := f.Explain(f.t.Context(), key, f.bonus, f.now)
	byName := map[string]ClusterResult{}
	for _, result := range results {
		byName[result.Cluster] = result
	}
	return byName
}

func (f *fixture) totals() map[string]int64 {
	totals := map[string]int64{}
	for name, result := range f.results() {
		totals[name] = result.Total
	}
	return totals
}

func exact(configurations ...string) string {
	return "prioritizerPolicy: {mode: Exact, configurations: [" + strings.Join(configurations, ", ") + "]}"
}

func additive(configurations ...string) string {
	return strings.Replace(exact(configurations...), "Exact", "Additive", 1)
}

func builtIn(name, weight string) string {
	return "{weight: " + weight + ", scoreCoordinate: {builtIn: " + name + "}}"
}

func addOn(weight string) string {
	return "{weight: " + weight + ", scoreCoordinate: {type: AddOn, addOn: {resourceName: r, scoreName: s}}}"
}

func scored(value string) string { return "scores: [{name: s, value: " + value + "}]" }

func withCPU(cores string) string {
	return "status: {capacity: {cpu: 1000}, allocatable: {cpu: " + cores + "}}"
}

func withLabels(labels string) string { return "metadata: {labels: {" + labels + "}}" }

func withTaint(fields string) string { return "spec: {taints: [{key: k, " + fields + "}]}" }

func celPredicate(expression string) string {
	return "predicates: [{requiredClusterSelector: {celSelector: {celExpressions: ['" + expression + "']}}}]"
}
