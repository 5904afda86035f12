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

// simulation is a hub's objects, and the results that an incremental model has given for them.
type simulation struct {
	now      time.Time
	clusters map[string]*clusterv1.ManagedCluster
	scores   map[Key]*clusterv1alpha1.AddOnPlacementScore
	sets     map[string]*clusterv1beta2.ManagedClusterSet
	bindings map[Key]bool
	specs    map[Key]*clusterv1beta1.PlacementSpec
	results  map[Key]*Result
	// lastMembers holds the members that each invalid set had when it became so.
	lastMembers map[string]sets.Set[string]
	model       *Model
}

func TestIncrementalModelMatchesRecomputation(t *testing.T) {
	property.Check(t, 400, func(t *rapid.T) {
		sim := &simulation{
			now:         noon,
			clusters:    map[string]*clusterv1.ManagedCluster{},
			scores:      map[Key]*clusterv1alpha1.AddOnPlacementScore{},
			sets:        map[string]*clusterv1beta2.ManagedClusterSet{},
			bindings:    map[Key]bool{},
			specs:       map[Key]*clusterv1beta1.PlacementSpec{},
			results:     map[Key]*Result{},
			lastMembers: map[string]sets.Set[string]{},
			model:       NewModel(),
		}
		// Without a start like this, most histories would select nothing.
		sim.setSet(t, "s1", "selectorType: LabelSelector, labelSelector: {}")
		sim.setBinding(Key{Namespace: "n1", Name: "s1"}, true)
		for range 8 {
			sim.editCluster(t)
		}
		edits := []func(*rapid.T){
			sim.editCluster, sim.editCluster, sim.editCluster, sim.editScore, sim.editScore, sim.editPlacement, sim.editPlacement,
			sim.editSet, sim.editBinding, sim.delete, sim.wait,
		}
		for range 40 {
			edits[rapid.IntRange(0, len(edits)-1).Draw(t, "edit")](t)
			sim.settle(t)
			sim.compareWithFreshModel(t)
		}
	})
}

func pick(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func clusterName(t *rapid.T) string { return pick(t, "a", "b", "c", "d", "e", "f", "g", "h") }

func placementKey(t *rapid.T) Key {
	return Key{Namespace: pick(t, "n1", "n1", "n2"), Name: pick(t, "p", "q", "r")}
}

func (sim *simulation) later(t *rapid.T) string {
	return "'" + sim.now.Add(time.Duration(rapid.IntRange(-10, 30).Draw(t, "seconds"))*time.Second).Format(time.RFC3339) + "'"
}

// editCluster often changes only one part, since a model that misses one would hide behind the others.
func (sim *simulation) editCluster(t *rapid.T) {
	name := clusterName(t)
	zone := pick(t, "", "zone: p,", "zone: q,", "zone: r,")
	cloud := pick(t, "", "cloud: p,", "cloud: q,")
	set := pick(t, "", clusterv1beta2.ClusterSetLabel+": s2")
	deletion := pick(t, "", "", "", "", "", "deletionTimestamp: "+sim.later(t))
	taint := pick(t, "", "", "{key: k, timeAdded: "+sim.later(t)+", effect: "+pick(t, "NoSelect", "NoSelectIfNew", "PreferNoSelect")+"}")
	cpu := pick(t, "", "cpu: 1", "cpu: 2", "cpu: 7")
	claim := pick(t, "", "{name: gpu, value: v}")
	metadata := fmt.Sprintf("metadata: {name: %s, labels: {%s %s %s}, %s}", name, zone, cloud, set, deletion)
	status := fmt.Sprintf("status: {capacity: {cpu: 9}, allocatable: {%s}, clusterClaims: [%s]}", cpu, claim)
	drawn := decode[clusterv1.ManagedCluster](t, metadata+", spec: {taints: ["+taint+"]}, "+status)
	if old := sim.clusters[name]; old != nil {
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
	sim.clusters[name] = drawn
	sim.model.SetCluster(name, drawn)
}

func (sim *simulation) editScore(t *rapid.T) {
	key := Key{Namespace: clusterName(t), Name: "r"}
	sim.scores[key] = decode[clusterv1alpha1.AddOnPlacementScore](t,
		"status: {"+scored(pick(t, "-100", "-20", "30", "100"))+", "+pick(t, "", "validUntil: "+sim.later(t))+"}")
	sim.model.SetScore(key, sim.scores[key])
}

func (sim *simulation) editSet(t *rapid.T) {
	sim.setSet(t, pick(t, "s1", "s2"), pick(t, "", "selectorType: LabelSelector", "selectorType: LabelSelector, labelSelector: {}",
		"selectorType: LabelSelector, labelSelector: {matchLabels: {cloud: p}}",
		"selectorType: LabelSelector, labelSelector: {matchExpressions: [{key: k, operator: Bad}]}"))
}

func (sim *simulation) setSet(t *rapid.T, name, selector string) {
	if old := sim.sets[name]; old == nil {
		delete(sim.lastMembers, name)
	} else if valid := CompileSetSelector(old); valid.Err == nil {
		sim.lastMembers[name] = sets.New[string]()
		for _, cluster := range sim.clusters {
			if valid.Matches(cluster) {
				sim.lastMembers[name].Insert(cluster.Name)
			}
		}
	}
	sim.sets[name] = decode[clusterv1beta2.ManagedClusterSet](t, "metadata: {name: "+name+"}, spec: {clusterSelector: {"+selector+"}}, "+
		"status: {conditions: [{type: ClusterSetEmpty, status: '"+pick(t, "True", "False")+"'}]}")
	sim.model.SetClusterSet(name, sim.sets[name])
}

func (sim *simulation) editBinding(t *rapid.T) {
	sim.setBinding(Key{Namespace: pick(t, "n1", "n2"), Name: pick(t, "s1", "s2")}, pick(t, "bind", "bind", "unbind") == "bind")
}

func (sim *simulation) setBinding(key Key, exists bool) {
	sim.bindings[key] = exists
	sim.model.SetBinding(key, exists)
}

func (sim *simulation) editPlacement(t *rapid.T) {
	weight := func() string { return pick(t, "-1", "0", "1", "1", "3") }
	when := func() string { return pick(t, " 1", " 2") + pick(t, " DoNotSchedule", " ScheduleAnyway") }
	const group = "{groupName: g, groupClusterSelector: {labelSelector: {matchLabels: {cloud: q}}}}"
	parts := []string{
		pick(t, "", "numberOfClusters: 0", "numberOfClusters: 1", "numberOfClusters: 2", "numberOfClusters: 3", "numberOfClusters: 5"),
		pick(t, "", "", "", "clusterSets: [s1]", "clusterSets: [s2]"),
		pick(t, "", "",
			"predicates: [{requiredClusterSelector: {labelSelector: {matchExpressions: [{key: zone, operator: NotIn, values: [p]}]}}}]",
			"predicates: [{requiredClusterSelector: {claimSelector: {matchExpressions: [{key: gpu, operator: DoesNotExist}]}}}]",
			celPredicate(`managedCluster.status.allocatable.cpu != "1" || managedCluster.scores("r")[0].value > 0`)),
		pick(t, "", "", "tolerations: [{key: k}]", "tolerations: [{operator: Exists, tolerationSeconds: 10}]"),
		pick(t, "", exact(), exact(addOn(weight()), builtIn("Steady", weight())), exact(addOn(weight()), builtIn("Balance", weight())),
			exact(builtIn("ResourceAllocatableCPU", weight())), additive(addOn(weight()), builtIn("ResourceAllocatableCPU", weight()))),
		pick(t, "", "", spreadOver("zone"+when()), spreadOver("zone"+when(), "cloud"+when())),
		pick(t, "", "decisionStrategy: {groupStrategy: {decisionGroups: ["+group+"]}}"),
	}
	key := placementKey(t)
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	sim.specs[key] = decode[clusterv1beta1.PlacementSpec](t, strings.Join(parts, ", "))
	sim.model.SetPlacement(key, Compile(sim.specs[key]))
	sim.model.changes.Placements.Insert(key)
}

func (sim *simulation) delete(t *rapid.T) {
	name := clusterName(t)
	key := placementKey(t)
	switch pick(t, "cluster", "score", "placement", "set") {
	case "cluster":
		delete(sim.clusters, name)
		sim.model.SetCluster(name, nil)
	case "score":
		delete(sim.scores, Key{Namespace: name, Name: "r"})
		sim.model.SetScore(Key{Namespace: name, Name: "r"}, nil)
	case "placement":
		delete(sim.specs, key)
		delete(sim.results, key)
		sim.model.SetPlacement(key, nil)
		sim.model.SetSelected(key, nil)
	default:
		delete(sim.sets, "s2")
		sim.model.SetClusterSet("s2", nil)
	}
}

func (sim *simulation) wait(*rapid.T) {
	sim.now = sim.now.Add(7 * time.Second)
	for key, result := range sim.results {
		if !result.Expires.IsZero() && !result.Expires.After(sim.now) {
			sim.model.changes.Placements.Insert(key)
		}
	}
}

func sortedKeys(keys sets.Set[Key]) []Key {
	return slices.SortedFunc(maps.Keys(keys), func(a, b Key) int { return strings.Compare(a.String(), b.String()) })
}

// settle decides only what the model says is due and, as the controller does, looks again after each change.
func (sim *simulation) settle(t *rapid.T) {
	sim.model.Evaluate(context.Background())
	for _, key := range sortedKeys(sim.model.TakeChanges().Placements) {
		for pass := 0; ; pass++ {
			before := sim.results[key]
			if before == nil {
				before = &Result{}
			}
			result := sim.model.Decide(key, before.SteadyBonus, sim.now)
			sim.checkRules(t, key, before.Names(), result)
			sim.results[key] = result
			sim.model.SetSelected(key, result.Names())
			if result.Names().Equal(before.Names()) {
				break
			}
			if pass > len(sim.clusters) {
				t.Fatalf("%s never comes to rest", key)
			}
		}
	}
}

// compareWithFreshModel also shows that a restart changes no decision.
func (sim *simulation) compareWithFreshModel(t *rapid.T) {
	fresh := NewModel()
	for name, set := range sim.sets {
		fresh.SetClusterSet(name, set)
	}
	for key, exists := range sim.bindings {
		fresh.SetBinding(key, exists)
	}
	for key, score := range sim.scores {
		fresh.SetScore(key, score)
	}
	for _, name := range slices.Sorted(maps.Keys(sim.clusters)) {
		fresh.SetCluster(name, sim.clusters[name])
	}
	for key, spec := range sim.specs {
		fresh.SetSelected(key, sim.results[key].Names())
		fresh.SetPlacement(key, Compile(spec))
	}
	fresh.Evaluate(context.Background())
	for _, key := range sortedKeys(sets.KeySet(sim.results)) {
		kept := sim.results[key]
		recomputed := fresh.Decide(key, kept.SteadyBonus, sim.now)
		check(t, key.String()+" groups", kept.Groups(), recomputed.Groups())
		check(t, key.String()+" status", kept.Reason+": "+kept.Message, recomputed.Reason+": "+recomputed.Message)
	}
}
