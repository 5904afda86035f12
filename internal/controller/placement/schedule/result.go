package schedule

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Choice is a selected cluster.
type Choice struct {
	Name string
	// Score is its weighted sum with Steady and without Balance.
	// Balance only matters for vacancies, and changes with every other Placement.
	Score int64

	group int
}

// Result is a Placement's selection, with its reason.
type Result struct {
	// Selected is in name order.
	Selected []Choice
	// Reason and Message are for the condition PlacementSatisfied.
	Reason, Message string
	// SteadyBonus must be given to the next call of Decide.
	SteadyBonus SteadyBonus
	// Expires is when a toleration or a score that was used runs out. It is zero if none does.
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
