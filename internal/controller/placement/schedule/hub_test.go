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

// hub is a model whose one set has every cluster, and is bound where the Placement p is.
type hub struct {
	*Model

	t    *testing.T
	now  time.Time
	lead Lead
}

// newHub takes clusters as "NAME FIELDS".
func newHub(t *testing.T, clusters ...string) *hub {
	h := &hub{Model: NewModel(), t: t, now: noon}
	h.SetClusterSet("all", decode[clusterv1beta2.ManagedClusterSet](t, "metadata: {name: all}, spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {}}}"))
	h.SetBinding(Key{Namespace: key.Namespace, Name: "all"}, true)
	for _, cluster := range clusters {
		h.cluster(cluster)
	}
	return h
}

func (h *hub) cluster(description string) {
	name, fields, _ := strings.Cut(description, " ")
	cluster := decode[clusterv1.ManagedCluster](h.t, fields)
	cluster.Name = name
	h.SetCluster(name, cluster)
}

func (h *hub) score(cluster, status string) {
	h.SetScore(Key{Namespace: cluster, Name: "r"}, decode[clusterv1alpha1.AddOnPlacementScore](h.t, "status: {"+status+"}"))
}

func (h *hub) others(name string, clusters ...string) {
	h.SetSelected(Key{Namespace: "other", Name: name}, sets.New(clusters...))
}

func (h *hub) place(spec string) *hub {
	policy := Compile(decode[clusterv1beta1.PlacementSpec](h.t, spec))
	if policy.Mistake != nil {
		h.t.Fatal(policy.Mistake)
	}
	h.SetPlacement(key, policy)
	return h
}

// expect decides, checks the selected names and records them.
func (h *hub) expect(names string) *Result {
	h.t.Helper()
	h.Evaluate(h.t.Context())
	result := h.Decide(key, h.lead, h.now)
	check(h.t, "selection", strings.Join(sets.List(result.Names()), " "), names)
	h.SetSelected(key, result.Names())
	h.lead = result.Lead
	h.TakeChanges()
	return result
}

func (h *hub) verdicts() map[string]Verdict {
	h.Evaluate(h.t.Context())
	_, verdicts := h.Explain(h.t.Context(), key, h.lead, h.now)
	byName := map[string]Verdict{}
	for _, verdict := range verdicts {
		byName[verdict.Cluster] = verdict
	}
	return byName
}

func (h *hub) totals() map[string]int64 {
	totals := map[string]int64{}
	for name, verdict := range h.verdicts() {
		totals[name] = verdict.Total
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
