package schedule

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"pgregory.net/rapid"
)

// checkRules holds a result against the rules, worked out plainly from the objects, with no index.
func (sim *simulation) checkRules(t *rapid.T, key Key, before sets.Set[string], result *Result) {
	spec := sim.specs[key]
	selected := result.Names()
	var feasible []*clusterv1.ManagedCluster
	for _, name := range slices.Sorted(maps.Keys(sim.clusters)) {
		if sim.isFeasible(key, sim.clusters[name], before.Has(name)) {
			feasible = append(feasible, sim.clusters[name])
		} else if selected.Has(name) {
			t.Fatalf("%s selects %s, which it must not", key, name)
		}
	}
	wanted := len(feasible)
	if spec.NumberOfClusters != nil {
		wanted = min(wanted, int(*spec.NumberOfClusters))
	}
	if len(spec.SpreadPolicy.SpreadConstraints) > 0 {
		checkSkew(t, spec, feasible, selected, wanted)
		return
	}
	check(t, "how many "+key.String()+" selects", len(selected), wanted)

	// Upstream's ranking decides a first selection, and any that Balance has no part in.
	totals, plain := sim.totals(key, feasible, before)
	slices.SortStableFunc(feasible, func(a, b *clusterv1.ManagedCluster) int {
		avoided := sim.untolerated(spec, a, "PreferNoSelect") - sim.untolerated(spec, b, "PreferNoSelect")
		return cmp.Or(avoided, totals[b.Name]-totals[a.Name])
	})
	if plain || len(before) == 0 {
		best := sets.New[string]()
		for _, cluster := range feasible[:wanted] {
			best.Insert(cluster.Name)
		}
		check(t, key.String(), sets.List(selected), sets.List(best))
	}
}

func (sim *simulation) isFeasible(key Key, cluster *clusterv1.ManagedCluster, selected bool) bool {
	spec := sim.specs[key]
	if cluster.DeletionTimestamp != nil || !sim.isInSetsOf(key, cluster, selected) {
		return false
	}
	for _, term := range spec.SpreadPolicy.SpreadConstraints {
		if term.WhenUnsatisfiable == clusterv1beta1.DoNotSchedule && cluster.Labels[term.TopologyKey] == "" {
			return false
		}
	}
	scores := addOnScores{"r": sim.scores[Key{Namespace: cluster.Name, Name: "r"}]}
	return Compile(spec).predicates.pass(context.Background(), newCluster(cluster, scores)) &&
		sim.untolerated(spec, cluster, "NoSelect") == 0 &&
		(selected || sim.untolerated(spec, cluster, "NoSelectIfNew") == 0)
}

func (sim *simulation) isInSetsOf(key Key, cluster *clusterv1.ManagedCluster, selected bool) bool {
	allowed := sim.specs[key].ClusterSets
	for name, set := range sim.sets {
		isBound := sim.bindings[Key{Namespace: key.Namespace, Name: name}]
		isAllowed := len(allowed) == 0 || slices.Contains(allowed, name)
		if isBound && isAllowed && sim.isMember(set, cluster, selected) {
			return true
		}
	}
	return false
}

func (sim *simulation) isMember(set *clusterv1beta2.ManagedClusterSet, cluster *clusterv1.ManagedCluster, selected bool) bool {
	if set.Spec.ClusterSelector.SelectorType == "" {
		return cluster.Labels[clusterv1beta2.ClusterSetLabel] == set.Name
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.ClusterSelector.LabelSelector)
	if err != nil {
		hadMembers := set.Status.Conditions[0].Status == metav1.ConditionFalse
		last := sim.lastMembers[set.Name]
		return selected && hadMembers && (last == nil || last.Has(cluster.Name))
	}
	return selector.Matches(labels.Set(cluster.Labels))
}

// untolerated relies on every drawn toleration matching every drawn taint.
func (sim *simulation) untolerated(
	spec *clusterv1beta1.PlacementSpec, cluster *clusterv1.ManagedCluster, effect clusterv1.TaintEffect,
) int {
	count := 0
	for _, taint := range cluster.Spec.Taints {
		holds := func(t clusterv1beta1.Toleration) bool {
			return t.TolerationSeconds == nil || sim.now.Sub(taint.TimeAdded.Time) < time.Duration(*t.TolerationSeconds)*time.Second
		}
		if taint.Effect == effect && !slices.ContainsFunc(spec.Tolerations, holds) {
			count++
		}
	}
	return count
}

// totals also reports whether the ranking is one that berth leaves exactly as upstream has it.
func (sim *simulation) totals(key Key, feasible []*clusterv1.ManagedCluster, selected sets.Set[string]) (map[string]int, bool) {
	policy := sim.specs[key].PrioritizerPolicy
	weights := map[string]int{}
	if policy.Mode != "Exact" {
		weights["Steady"], weights["Balance"] = 1, 1
	}
	for _, config := range policy.Configurations {
		weights[cmp.Or(config.ScoreCoordinate.BuiltIn, "AddOn")] = int(config.Weight)
	}
	uses, most := sim.recount(key)
	var cores []float64
	for _, cluster := range feasible {
		if cpu, found := cluster.Status.Allocatable["cpu"]; found {
			cores = append(cores, float64(cpu.Value()))
		}
	}
	totals := map[string]int{}
	for _, cluster := range feasible {
		scores := map[string]int{"Balance": 100}
		if selected.Has(cluster.Name) {
			scores["Steady"] = 100
		}
		if c := uses[cluster.Name]; c > 0 {
			scores["Balance"] = 2 * int(100*(0.5-c/most))
		}
		if cpu, found := cluster.Status.Allocatable["cpu"]; found {
			scores["ResourceAllocatableCPU"] = 100
			if low, high := slices.Min(cores), slices.Max(cores); high > low {
				scores["ResourceAllocatableCPU"] = int(((float64(cpu.Value())-low)/(high-low) - 0.5) * 2 * 100)
			}
		}
		score := sim.scores[Key{Namespace: cluster.Name, Name: "r"}]
		if score != nil && (score.Status.ValidUntil == nil || !sim.now.After(score.Status.ValidUntil.Time)) {
			scores["AddOn"] = int(score.Status.Scores[0].Value)
		}
		for name, weight := range weights {
			totals[cluster.Name] += weight * scores[name]
		}
	}
	return totals, weights["Balance"] == 0 && weights["Steady"] >= 0
}

func (sim *simulation) recount(except Key) (uses map[string]float64, most float64) {
	uses = map[string]float64{}
	for key, result := range sim.results {
		for name := range result.Names() {
			if key != except {
				uses[name]++
				most = max(most, uses[name])
			}
		}
	}
	return uses, most
}

func checkSkew(
	t *rapid.T, spec *clusterv1beta1.PlacementSpec, feasible []*clusterv1.ManagedCluster, selected sets.Set[string], wanted int,
) {
	soft := true
	for _, term := range spec.SpreadPolicy.SpreadConstraints {
		counts := map[string]int{}
		for _, cluster := range feasible {
			counts[cluster.Labels[term.TopologyKey]] += int(oneIf(selected.Has(cluster.Name)))
		}
		values := slices.Collect(maps.Values(counts))
		if term.WhenUnsatisfiable == clusterv1beta1.DoNotSchedule && len(values) > 0 {
			soft = false
			if slices.Max(values)-slices.Min(values) > int(term.MaxSkew) {
				t.Fatalf("%v is too uneven over %s", counts, term.TopologyKey)
			}
		}
	}
	if len(selected) > wanted || soft && len(selected) < wanted {
		t.Fatalf("selected %d, want %d", len(selected), wanted)
	}
}
