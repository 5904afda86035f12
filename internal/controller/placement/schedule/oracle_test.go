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
func (w *world) checkRules(t *rapid.T, key Key, before sets.Set[string], result *Result) {
	spec, selected := w.specs[key], result.Names()
	var survivors []*clusterv1.ManagedCluster
	for _, name := range slices.Sorted(maps.Keys(w.clusters)) {
		if w.survives(key, w.clusters[name], before.Has(name)) {
			survivors = append(survivors, w.clusters[name])
		} else if selected.Has(name) {
			t.Fatalf("%s selects %s, which it must not", key, name)
		}
	}
	wanted := len(survivors)
	if spec.NumberOfClusters != nil {
		wanted = min(wanted, int(*spec.NumberOfClusters))
	}
	if len(spec.SpreadPolicy.SpreadConstraints) > 0 {
		checkSkew(t, spec, survivors, selected, wanted)
		return
	}
	check(t, "how many "+key.String()+" selects", len(selected), wanted)

	// Upstream's ranking decides a first selection, and any that Balance has no part in.
	totals, plain := w.totals(key, survivors, before)
	slices.SortStableFunc(survivors, func(a, b *clusterv1.ManagedCluster) int {
		return cmp.Or(w.untolerated(spec, a, "PreferNoSelect")-w.untolerated(spec, b, "PreferNoSelect"), totals[b.Name]-totals[a.Name])
	})
	if plain || len(before) == 0 {
		best := sets.New[string]()
		for _, cluster := range survivors[:wanted] {
			best.Insert(cluster.Name)
		}
		check(t, key.String(), sets.List(selected), sets.List(best))
	}
}

func (w *world) survives(key Key, cluster *clusterv1.ManagedCluster, selected bool) bool {
	spec, member := w.specs[key], false
	for name, set := range w.sets {
		if !w.bindings[Key{Namespace: key.Namespace, Name: name}] || len(spec.ClusterSets) > 0 && !slices.Contains(spec.ClusterSets, name) {
			continue
		}
		switch selector, err := metav1.LabelSelectorAsSelector(set.Spec.ClusterSelector.LabelSelector); {
		case set.Spec.ClusterSelector.SelectorType == "":
			member = member || cluster.Labels[clusterv1beta2.ClusterSetLabel] == name
		case err != nil:
			member = member || selected && set.Status.Conditions[0].Status == metav1.ConditionFalse && (w.former[name] == nil || w.former[name].Has(cluster.Name))
		default:
			member = member || selector.Matches(labels.Set(cluster.Labels))
		}
	}
	for _, term := range spec.SpreadPolicy.SpreadConstraints {
		member = member && (term.WhenUnsatisfiable != clusterv1beta1.DoNotSchedule || cluster.Labels[term.TopologyKey] != "")
	}
	scores := addOnScores{"r": w.scores[Key{Namespace: cluster.Name, Name: "r"}]}
	return member && cluster.DeletionTimestamp == nil && Compile(spec).predicates.pass(context.Background(), newCluster(cluster, scores)) &&
		w.untolerated(spec, cluster, "NoSelect") == 0 && (selected || w.untolerated(spec, cluster, "NoSelectIfNew") == 0)
}

// untolerated relies on every drawn toleration matching every drawn taint.
func (w *world) untolerated(spec *clusterv1beta1.PlacementSpec, cluster *clusterv1.ManagedCluster, effect clusterv1.TaintEffect) (count int) {
	for _, taint := range cluster.Spec.Taints {
		holds := func(t clusterv1beta1.Toleration) bool {
			return t.TolerationSeconds == nil || w.now.Sub(taint.TimeAdded.Time) < time.Duration(*t.TolerationSeconds)*time.Second
		}
		if taint.Effect == effect && !slices.ContainsFunc(spec.Tolerations, holds) {
			count++
		}
	}
	return count
}

// totals also reports whether the ranking is one that berth leaves exactly as upstream has it.
func (w *world) totals(key Key, survivors []*clusterv1.ManagedCluster, selected sets.Set[string]) (totals map[string]int, plain bool) {
	policy, weights := w.specs[key].PrioritizerPolicy, map[string]int{}
	if policy.Mode != "Exact" {
		weights["Steady"], weights["Balance"] = 1, 1
	}
	for _, config := range policy.Configurations {
		weights[cmp.Or(config.ScoreCoordinate.BuiltIn, "AddOn")] = int(config.Weight)
	}
	uses, most := w.recount(key)
	var cores []float64
	for _, cluster := range survivors {
		if cpu, found := cluster.Status.Allocatable["cpu"]; found {
			cores = append(cores, float64(cpu.Value()))
		}
	}
	totals = map[string]int{}
	for _, cluster := range survivors {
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
		if score := w.scores[Key{Namespace: cluster.Name, Name: "r"}]; score != nil && (score.Status.ValidUntil == nil || !w.now.After(score.Status.ValidUntil.Time)) {
			scores["AddOn"] = int(score.Status.Scores[0].Value)
		}
		for name, weight := range weights {
			totals[cluster.Name] += weight * scores[name]
		}
	}
	return totals, weights["Balance"] == 0 && weights["Steady"] >= 0
}

func (w *world) recount(except Key) (uses map[string]float64, most float64) {
	uses = map[string]float64{}
	for key, result := range w.results {
		for name := range result.Names() {
			if key != except {
				uses[name]++
				most = max(most, uses[name])
			}
		}
	}
	return uses, most
}

func checkSkew(t *rapid.T, spec *clusterv1beta1.PlacementSpec, survivors []*clusterv1.ManagedCluster, selected sets.Set[string], wanted int) {
	soft := true
	for _, term := range spec.SpreadPolicy.SpreadConstraints {
		counts := map[string]int{}
		for _, cluster := range survivors {
			counts[cluster.Labels[term.TopologyKey]] += int(oneIf(selected.Has(cluster.Name)))
		}
		if values := slices.Collect(maps.Values(counts)); term.WhenUnsatisfiable == clusterv1beta1.DoNotSchedule && len(values) > 0 {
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
