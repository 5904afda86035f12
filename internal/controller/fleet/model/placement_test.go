package model

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"pgregory.net/rapid"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
)

// placement chooses among the clusters of one region.
type placement struct {
	sim    *simulation
	object clusterv1beta1.Placement
	region []string
	// selector has the clusters that match, and decided those that the scheduler last wrote.
	selector, decided sets.Set[string]
	isDecided         bool
}

// addPlacement also adds the region's members.
func (sim *simulation) addPlacement(region []string) {
	p := &placement{sim: sim, region: region}
	p.object.Name = fmt.Sprint("region-", len(sim.placements))
	p.edit(sets.New(region[:rapid.IntRange(1, len(region)).Draw(sim.T, "sites")]...), sim.anyCount())
	oneByOne := clusterv1alpha1.RolloutStrategy{
		Type: clusterv1alpha1.Progressive, Progressive: &clusterv1alpha1.RolloutProgressive{MaxConcurrency: intstr.FromInt32(1)},
	}
	reference := workv1alpha1.LocalPlacementReference{Name: p.object.Name, RolloutStrategy: oneByOne}
	sim.set.Spec.PlacementRefs = append(sim.set.Spec.PlacementRefs, reference)
	sim.placements = append(sim.placements, p)
	for _, name := range region {
		sim.members = append(sim.members, newMember(sim, p, name))
	}
}

func (sim *simulation) anyPlacement() *placement {
	return sim.placements[rapid.IntRange(0, len(sim.placements)-1).Draw(sim.T, "placement")]
}

func (sim *simulation) anyCount() *int32 {
	if count := rapid.Int32Range(0, 2).Draw(sim.T, "count"); count > 0 {
		return &count
	}
	return nil
}

func (p *placement) edit(selector sets.Set[string], count *int32) {
	p.selector = selector
	p.object.Spec.NumberOfClusters = count
	p.isDecided = false
}

func (p *placement) move() {
	clusters := rapid.SliceOfN(rapid.SampledFrom(p.region), 1, 3).Draw(p.sim.T, "clusters")
	p.edit(sets.New(clusters...), p.sim.anyCount())
}

func (p *placement) chooseNone()       { p.edit(p.selector, new(int32(0))) }
func (p *placement) mistypeSelector()  { p.edit(nil, p.object.Spec.NumberOfClusters) }
func (p *placement) mistypeReference() { p.reference().Name = p.object.Name + "-typo" }
func (p *placement) fixReference()     { p.reference().Name = p.object.Name }

func (p *placement) reference() *workv1alpha1.LocalPlacementReference {
	return &p.sim.set.Spec.PlacementRefs[slices.Index(p.sim.placements, p)]
}

func (p *placement) isReferenced() bool { return p.reference().Name == p.object.Name }

func (p *placement) wantsNone() bool {
	count := p.object.Spec.NumberOfClusters
	return p.isReferenced() && count != nil && *count == 0
}

// choose prefers the clusters that the Placement has, as Steady does. It takes the name of one more that is tainted.
func (p *placement) choose(tainted string) sets.Set[string] {
	var kept, others []string
	for _, name := range p.region {
		switch {
		case !p.selector.Has(name) || len(p.sim.member(name).cluster.Spec.Taints) > 0 || name == tainted:
		case p.decided.Has(name):
			kept = append(kept, name)
		default:
			others = append(others, name)
		}
	}
	all := slices.Concat(kept, others)
	if count := p.object.Spec.NumberOfClusters; count != nil {
		all = all[:min(len(all), int(*count))]
	}
	return sets.New(all...)
}

func (p *placement) schedule() {
	chosen := p.choose("")
	isCurrent := p.isDecided && chosen.Equal(p.decided)
	if !isCurrent && p.sim.write() {
		p.decided = chosen
		p.isDecided = true
	}
}

func (p *placement) decision() workplan.Decision {
	if !p.isReferenced() {
		return workplan.Decision{Pending: workplan.PlacementMissing}
	}
	decision := workplan.Decision{Placement: &p.object}
	for _, name := range sets.List(p.decided) {
		decision.Clusters = append(decision.Clusters, rollout.Cluster{Name: name})
	}
	if !p.isDecided {
		decision.Pending = workplan.PlacementDeciding
	}
	return decision
}

func (m *member) isDecided() bool { return m.placement.decided.Has(m.cluster.Name) }
