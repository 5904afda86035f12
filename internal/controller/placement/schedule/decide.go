package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The reasons of the condition PlacementSatisfied.
const (
	ReasonNoBindings     = "NoManagedClusterSetBindings"
	ReasonNoIntersection = "NoIntersection"
	ReasonSetsEmpty      = "AllManagedClusterSetsEmpty"
	ReasonNoneMatched    = "NoManagedClusterMatched"
	ReasonNotAll         = "NotAllDecisionsScheduled"
	ReasonAll            = "AllDecisionsScheduled"
)

// Choice is a selected cluster.
type Choice struct {
	Name string
	// Score is its weighted sum as a selected cluster: with Steady, and without
	// Balance, which ranks only for vacancies and changes with every other Placement.
	Score int64

	group int
}

// Result is a Placement's selection, with its reason.
type Result struct {
	// Selected is in name order.
	Selected        []Choice
	Reason, Message string
	// Lead must be given to the next decision.
	Lead Lead
	// Expires is when a toleration or a score that was used runs out, if one does.
	Expires time.Time

	grouping grouping
}

// Names returns the selected clusters.
func (r *Result) Names() sets.Set[string] {
	names := make(sets.Set[string], len(r.Selected))
	for _, choice := range r.Selected {
		names.Insert(choice.Name)
	}
	return names
}

// decision is the working state of one call to Decide.
type decision struct {
	Result
	*placement

	model   *Model
	current sets.Set[string]
	now     time.Time

	candidates                  *bitset.BitSet
	tainted, keyless, survivors int
	// notes is nil unless the decision is being explained.
	notes *notes
}

// Decide changes nothing: the caller passes the result to SetSelected. It returns
// nil for a policy with a mistake, and while CEL has yet to be evaluated.
func (m *Model) Decide(key Key, lead Lead, now time.Time) *Result {
	d := m.newDecision(key, now)
	if d == nil {
		return nil
	}
	d.run(lead)
	return &d.Result
}

func (m *Model) newDecision(key Key, now time.Time) *decision {
	p := m.placements[key]
	if p == nil || p.filter == nil || !p.filter.complete {
		return nil
	}
	return &decision{placement: p, model: m, current: m.selected[key], now: now}
}

func (d *decision) run(lead Lead) *selection {
	d.gather()
	survivors := d.screen()
	d.score(survivors)
	s := choose(d.policy, survivors, d.policy.points(lead))

	d.grouping = d.policy.grouping
	d.Selected = make([]Choice, len(s.chosen))
	for i, c := range s.chosen {
		d.Selected[i] = Choice{c.Name, c.merit + s.steady, d.grouping.indexOf(c.cluster)}
	}
	slices.SortFunc(d.Selected, func(a, b Choice) int { return strings.Compare(a.Name, b.Name) })
	if d.policy.ScoresVary() || s.steady < 0 {
		d.Lead = d.policy.lead(s.nextLead())
	}
	d.Reason, d.Message = d.verdict()
	for _, set := range d.sets {
		if set.mistake != nil {
			d.Message += fmt.Sprintf("; set %s has an invalid selector", set.name)
		}
	}
	return s
}

// gather finds the members of the Placement's sets.
func (d *decision) gather() {
	d.candidates = bitset.New(uint(len(d.model.slots)))
	for _, set := range d.sets {
		d.candidates.InPlaceUnion(&set.members)
		if !set.broken {
			continue
		}
		for name := range d.current {
			if slot, known := d.model.slotOf[name]; known && d.model.slots[slot].DeletionTimestamp == nil && (set.former == nil || set.former.Has(name)) {
				d.candidates.Set(slot)
			}
		}
	}
}

// screen returns the candidates that the predicates, taints and spread keys leave.
func (d *decision) screen() []*candidate {
	defer d.model.time("filter", "TaintToleration")()
	passing := d.candidates.Intersection(&d.filter.passed)
	storage := make([]candidate, 0, passing.Count())
	survivors := make([]*candidate, 0, cap(storage))
	for slot := range passing.EachSet() {
		c := d.model.slots[slot]
		incumbent := d.current.Has(c.Name)
		taints := d.policy.tolerations.effects(c, incumbent, d.now)
		if taints.barring != nil {
			d.tainted++
			d.notes.drop(c, "the taint %s is not tolerated", (*printedTaint)(taints.barring))
			continue
		}
		d.Expires = earliest(d.Expires, taints.expires)
		if missing := d.missingKey(c); missing != nil {
			d.keyless++
			d.notes.drop(c, "it has no %s, which a DoNotSchedule spread constraint needs", missing)
			continue
		}
		storage = append(storage, candidate{cluster: c, incumbent: incumbent, avoided: taints.avoided})
		survivors = append(survivors, &storage[len(storage)-1])
	}
	d.survivors = len(survivors)
	return survivors
}

func (d *decision) missingKey(c *cluster) *constraint {
	for i, k := range d.policy.constraints {
		if _, found := k.domainOf(c); k.hard && !found {
			return &d.policy.constraints[i]
		}
	}
	return nil
}

func (d *decision) score(survivors []*candidate) {
	for _, p := range d.policy.prioritizers {
		done := d.model.time("prioritizer", strings.SplitN(p.name, "/", 2)[0])
		score, isMerit := d.scorer(p, survivors), oneIf(p.isMerit())
		for _, c := range survivors {
			points := score(c)
			c.total += p.weight * points
			c.merit += p.weight * points * isMerit
			d.notes.score(c.cluster, p, points)
		}
		done()
	}
}

func (d *decision) verdict() (reason, message string) {
	if reason, message := d.model.unbound(d.placement); reason != "" {
		return reason, message
	}
	selected, wanted := len(d.Selected), d.policy.wanted
	switch {
	case d.candidates.None():
		return ReasonSetsEmpty, "no cluster is a member of its sets"
	case wanted == 0:
		return ReasonNoneMatched, "numberOfClusters is 0"
	case selected == 0:
		return ReasonNoneMatched, "none selected; " + d.losses()
	case wanted == everyCluster:
		return ReasonAll, "every cluster that fits is selected"
	case selected < wanted:
		return ReasonNotAll, fmt.Sprintf("%d of %d selected; %s", selected, wanted, d.losses())
	}
	return ReasonAll, fmt.Sprintf("%d of %d selected", selected, wanted)
}

// unbound says why a Placement has no set to choose from, if it has none.
func (m *Model) unbound(p *placement) (reason, message string) {
	switch {
	case len(p.sets) > 0:
		return "", ""
	case len(m.boundSets(p.key.Namespace)) == 0:
		return ReasonNoBindings, "no ManagedClusterSetBinding in its namespace names a set that exists"
	}
	return ReasonNoIntersection, "none of its clusterSets is bound in its namespace: " + strings.Join(p.policy.clusterSets, ", ")
}

// losses accounts for the candidates that were not selected.
func (d *decision) losses() string {
	total := int(d.candidates.Count())
	var parts []string
	note := func(count int, cause string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, cause))
		}
	}
	note(total-d.tainted-d.keyless-d.survivors, "failing the predicates")
	note(d.tainted, "tainted")
	note(d.keyless, "without a spread key")
	note(d.survivors-len(d.Selected), "over maxSkew")
	if len(parts) == 0 {
		return "its sets have no more"
	}
	return fmt.Sprintf("%d in its sets: %s", total, strings.Join(parts, ", "))
}

func (m *Model) time(kind, name string) (done func()) {
	if m.Time == nil {
		return func() {}
	}
	return m.Time(kind, name)
}
