package schedule

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"pgregory.net/rapid"

	"berth.dev/berth/test/property"
)

// world is a hub's objects, and the results that an incremental model has given for them.
type world struct {
	now      time.Time
	clusters map[string]*clusterv1.ManagedCluster
	scores   map[Key]*clusterv1alpha1.AddOnPlacementScore
	sets     map[string]*clusterv1beta2.ManagedClusterSet
	bindings map[Key]bool
	specs    map[Key]*clusterv1beta1.PlacementSpec
	results  map[Key]*Result
	// former holds the members that each invalid set had when it became so.
	former map[string]sets.Set[string]
	model  *Model
}

func TestIncrementalModelMatchesRecomputation(t *testing.T) {
	property.Check(t, 400, func(t *rapid.T) {
		w := &world{
			now: noon, model: NewModel(), former: map[string]sets.Set[string]{},
			clusters: map[string]*clusterv1.ManagedCluster{}, scores: map[Key]*clusterv1alpha1.AddOnPlacementScore{},
			sets: map[string]*clusterv1beta2.ManagedClusterSet{}, bindings: map[Key]bool{},
			specs: map[Key]*clusterv1beta1.PlacementSpec{}, results: map[Key]*Result{},
		}
		// Without a start like this, most histories would select nothing.
		w.setSet(t, "s1", "selectorType: LabelSelector, labelSelector: {}")
		w.setBinding(Key{Namespace: "n1", Name: "s1"}, true)
		for range 8 {
			w.editCluster(t)
		}
		edits := []func(*rapid.T){
			w.editCluster, w.editCluster, w.editCluster, w.editScore, w.editScore, w.editPlacement, w.editPlacement,
			w.editSet, w.editBinding, w.delete, w.wait,
		}
		for range 40 {
			edits[rapid.IntRange(0, len(edits)-1).Draw(t, "edit")](t)
			w.settle(t)
			w.compareWithFreshModel(t)
		}
	})
}

func pick(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func clusterName(t *rapid.T) string { return pick(t, "a", "b", "c", "d", "e", "f", "g", "h") }

func placementKey(t *rapid.T) Key {
	return Key{Namespace: pick(t, "n1", "n1", "n2"), Name: pick(t, "p", "q", "r")}
}

func (w *world) later(t *rapid.T) string {
	return "'" + w.now.Add(time.Duration(rapid.IntRange(-10, 30).Draw(t, "seconds"))*time.Second).Format(time.RFC3339) + "'"
}

// editCluster often changes only one part, since a model that misses one would hide behind the others.
func (w *world) editCluster(t *rapid.T) {
	name := clusterName(t)
	drawn := decode[clusterv1.ManagedCluster](t, fmt.Sprintf(
		"metadata: {name: %s, labels: {%s %s %s}, %s}, spec: {taints: [%s]}, status: {capacity: {cpu: 9}, allocatable: {%s}, clusterClaims: [%s]}",
		name, pick(t, "", "zone: p,", "zone: q,", "zone: r,"), pick(t, "", "cloud: p,", "cloud: q,"), pick(t, "", clusterv1beta2.ClusterSetLabel+": s2"),
		pick(t, "", "", "", "", "", "deletionTimestamp: "+w.later(t)),
		pick(t, "", "", "{key: k, timeAdded: "+w.later(t)+", effect: "+pick(t, "NoSelect", "NoSelectIfNew", "PreferNoSelect")+"}"),
		pick(t, "", "cpu: 1", "cpu: 2", "cpu: 7"), pick(t, "", "{name: gpu, value: v}")))
	if old := w.clusters[name]; old != nil {
		merged := old.DeepCopy()
		switch pick(t, "labels", "taints", "resources", "claims", "all") {
		case "labels":
			merged.Labels = drawn.Labels
		case "taints":
			merged.Spec = drawn.Spec
		case "resources":
			merged.Status.Allocatable = drawn.Status.Allocatable
		case "claims":
			merged.Status.ClusterClaims = drawn.Status.ClusterClaims
		default:
			merged = drawn
		}
		drawn = merged
	}
	w.clusters[name] = drawn
	w.model.SetCluster(name, drawn)
}

func (w *world) editScore(t *rapid.T) {
	key := Key{Namespace: clusterName(t), Name: "r"}
	w.scores[key] = decode[clusterv1alpha1.AddOnPlacementScore](t,
		"status: {"+scored(pick(t, "-100", "-20", "30", "100"))+", "+pick(t, "", "validUntil: "+w.later(t))+"}")
	w.model.SetScore(key, w.scores[key])
}

func (w *world) editSet(t *rapid.T) {
	w.setSet(t, pick(t, "s1", "s2"), pick(t, "", "selectorType: LabelSelector", "selectorType: LabelSelector, labelSelector: {}",
		"selectorType: LabelSelector, labelSelector: {matchLabels: {cloud: p}}",
		"selectorType: LabelSelector, labelSelector: {matchExpressions: [{key: k, operator: Bad}]}"))
}

func (w *world) setSet(t *rapid.T, name, selector string) {
	if old := w.sets[name]; old == nil {
		delete(w.former, name)
	} else if set := newClusterSet(old); set.mistake == nil {
		w.former[name] = sets.New[string]()
		for _, cluster := range w.clusters {
			if set.admits(newCluster(cluster, nil)) {
				w.former[name].Insert(cluster.Name)
			}
		}
	}
	w.sets[name] = decode[clusterv1beta2.ManagedClusterSet](t, "metadata: {name: "+name+"}, spec: {clusterSelector: {"+selector+"}}, "+
		"status: {conditions: [{type: ClusterSetEmpty, status: '"+pick(t, "True", "False")+"'}]}")
	w.model.SetClusterSet(name, w.sets[name])
}

func (w *world) editBinding(t *rapid.T) {
	w.setBinding(Key{Namespace: pick(t, "n1", "n2"), Name: pick(t, "s1", "s2")}, pick(t, "bind", "bind", "unbind") == "bind")
}

func (w *world) setBinding(key Key, exists bool) {
	w.bindings[key] = exists
	w.model.SetBinding(key, exists)
}

func (w *world) editPlacement(t *rapid.T) {
	weight := func() string { return pick(t, "-1", "0", "1", "1", "3") }
	when := func() string { return pick(t, " 1", " 2") + pick(t, " DoNotSchedule", " ScheduleAnyway") }
	parts := []string{
		pick(t, "", "numberOfClusters: 0", "numberOfClusters: 1", "numberOfClusters: 2", "numberOfClusters: 3", "numberOfClusters: 5"),
		pick(t, "", "", "", "clusterSets: [s1]", "clusterSets: [s2]"),
		pick(t, "", "", "predicates: [{requiredClusterSelector: {labelSelector: {matchExpressions: [{key: zone, operator: NotIn, values: [p]}]}}}]",
			"predicates: [{requiredClusterSelector: {claimSelector: {matchExpressions: [{key: gpu, operator: DoesNotExist}]}}}]",
			celPredicate(`managedCluster.status.allocatable.cpu != "1" || managedCluster.scores("r")[0].value > 0`)),
		pick(t, "", "", "tolerations: [{key: k}]", "tolerations: [{operator: Exists, tolerationSeconds: 10}]"),
		pick(t, "", exact(), exact(addOn(weight()), builtIn("Steady", weight())), exact(addOn(weight()), builtIn("Balance", weight())),
			exact(builtIn("ResourceAllocatableCPU", weight())), additive(addOn(weight()), builtIn("ResourceAllocatableCPU", weight()))),
		pick(t, "", "", spreadOver("zone"+when()), spreadOver("zone"+when(), "cloud"+when())),
		pick(t, "", "decisionStrategy: {groupStrategy: {decisionGroups: [{groupName: g, groupClusterSelector: {labelSelector: {matchLabels: {cloud: q}}}}]}}"),
	}
	key := placementKey(t)
	w.specs[key] = decode[clusterv1beta1.PlacementSpec](t, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", "))
	w.model.SetPlacement(key, Compile(w.specs[key]))
	w.model.changes.Placements.Insert(key)
}

func (w *world) delete(t *rapid.T) {
	switch name, key := clusterName(t), placementKey(t); pick(t, "cluster", "score", "placement", "set") {
	case "cluster":
		delete(w.clusters, name)
		w.model.SetCluster(name, nil)
	case "score":
		delete(w.scores, Key{Namespace: name, Name: "r"})
		w.model.SetScore(Key{Namespace: name, Name: "r"}, nil)
	case "placement":
		delete(w.specs, key)
		delete(w.results, key)
		w.model.SetPlacement(key, nil)
		w.model.SetSelected(key, nil)
	default:
		delete(w.sets, "s2")
		w.model.SetClusterSet("s2", nil)
	}
}

func (w *world) wait(*rapid.T) {
	w.now = w.now.Add(7 * time.Second)
	for key, result := range w.results {
		if !result.Expires.IsZero() && !result.Expires.After(w.now) {
			w.model.changes.Placements.Insert(key)
		}
	}
}

func sortedKeys(keys sets.Set[Key]) []Key {
	return slices.SortedFunc(maps.Keys(keys), func(a, b Key) int { return strings.Compare(a.String(), b.String()) })
}

// settle decides only what the model says is due and, as the controller does, looks again after each change.
func (w *world) settle(t *rapid.T) {
	w.model.Evaluate(context.Background())
	for _, key := range sortedKeys(w.model.TakeChanges().Placements) {
		for pass := 0; ; pass++ {
			before := w.results[key]
			if before == nil {
				before = &Result{}
			}
			result := w.model.Decide(key, before.Lead, w.now)
			w.checkRules(t, key, before.Names(), result)
			w.results[key] = result
			w.model.SetSelected(key, result.Names())
			if result.Names().Equal(before.Names()) {
				break
			}
			if pass > len(w.clusters) {
				t.Fatalf("%s never comes to rest", key)
			}
		}
	}
}

// compareWithFreshModel also shows that a restart changes no decision.
func (w *world) compareWithFreshModel(t *rapid.T) {
	fresh := NewModel()
	for name, set := range w.sets {
		fresh.SetClusterSet(name, set)
	}
	for key, exists := range w.bindings {
		fresh.SetBinding(key, exists)
	}
	for key, score := range w.scores {
		fresh.SetScore(key, score)
	}
	for _, name := range slices.Sorted(maps.Keys(w.clusters)) {
		fresh.SetCluster(name, w.clusters[name])
	}
	for key, spec := range w.specs {
		fresh.SetSelected(key, w.results[key].Names())
		fresh.SetPlacement(key, Compile(spec))
	}
	fresh.Evaluate(context.Background())
	for _, key := range sortedKeys(sets.KeySet(w.results)) {
		kept := w.results[key]
		recomputed := fresh.Decide(key, kept.Lead, w.now)
		check(t, key.String()+" groups", kept.Groups(), recomputed.Groups())
		check(t, key.String()+" status", kept.Reason+": "+kept.Message, recomputed.Reason+": "+recomputed.Message)
	}
}
