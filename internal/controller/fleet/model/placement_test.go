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
	world  *world
	object clusterv1beta1.Placement
	region []string
	// selector has the clusters that match, and decided those that the scheduler last wrote.
	selector, decided sets.Set[string]
	isDecided         bool
}

// addPlacement also adds the region's members.
func (w *world) addPlacement(region []string) {
	p := &placement{world: w, region: region}
	p.object.Name = fmt.Sprint("region-", len(w.placements))
	p.edit(sets.New(region[:rapid.IntRange(1, len(region)).Draw(w.T, "sites")]...), w.anyCount())
	oneByOne := clusterv1alpha1.RolloutStrategy{
		Type: clusterv1alpha1.Progressive, Progressive: &clusterv1alpha1.RolloutProgressive{MaxConcurrency: intstr.FromInt32(1)},
	}
	reference := workv1alpha1.LocalPlacementReference{Name: p.object.Name, RolloutStrategy: oneByOne}
	w.set.Spec.PlacementRefs = append(w.set.Spec.PlacementRefs, reference)
	w.placements = append(w.placements, p)
	for _, name := range region {
		w.members = append(w.members, newMember(w, p, name))
	}
}

func (w *world) anyPlacement() *placement {
	return w.placements[rapid.IntRange(0, len(w.placements)-1).Draw(w.T, "placement")]
}

func (w *world) anyCount() *int32 {
	if count := rapid.Int32Range(0, 2).Draw(w.T, "count"); count > 0 {
		return &count
	}
	return nil
}

func (p *placement) edit(selector sets.Set[string], count *int32) {
	p.selector, p.object.Spec.NumberOfClusters, p.isDecided = selector, count, false
}

func (p *placement) move() {
	clusters := rapid.SliceOfN(rapid.SampledFrom(p.region), 1, 3).Draw(p.world.T, "clusters")
	p.edit(sets.New(clusters...), p.world.anyCount())
}

func (p *placement) chooseNone()       { p.edit(p.selector, new(int32(0))) }
func (p *placement) mistypeSelector()  { p.edit(nil, p.object.Spec.NumberOfClusters) }
func (p *placement) mistypeReference() { p.reference().Name = p.object.Name + "-typo" }
func (p *placement) mendReference()    { p.reference().Name = p.object.Name }

func (p *placement) reference() *workv1alpha1.LocalPlacementReference {
	return &p.world.set.Spec.PlacementRefs[slices.Index(p.world.placements, p)]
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
		case !p.selector.Has(name) || len(p.world.member(name).cluster.Spec.Taints) > 0 || name == tainted:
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
	if chosen := p.choose(""); (!p.isDecided || !chosen.Equal(p.decided)) && p.world.write() {
		p.decided, p.isDecided = chosen, true
	}
}

func (p *placement) choice() workplan.Choice {
	if !p.isReferenced() {
		return workplan.Choice{Doubt: workplan.Missing}
	}
	choice := workplan.Choice{Placement: &p.object}
	for _, name := range sets.List(p.decided) {
		choice.Clusters = append(choice.Clusters, rollout.Cluster{Name: name})
	}
	if !p.isDecided {
		choice.Doubt = workplan.Deciding
	}
	return choice
}

func (m *member) isDecided() bool { return m.placement.decided.Has(m.cluster.Name) }
