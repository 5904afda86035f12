package schedule

import (
	"fmt"
	"strings"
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

// reason says whether the selection satisfies the Placement, and why not.
func (cy *cycle) reason() (reason, message string) {
	selected := len(cy.result.Selected)
	wanted := cy.policy.wanted
	hasSets := len(cy.placement.sets) > 0
	switch {
	case !hasSets && len(cy.model.boundSets(cy.placement.key.Namespace)) == 0:
		return ReasonNoBindings, "no ManagedClusterSetBinding in its namespace names a set that exists"
	case !hasSets:
		return ReasonNoIntersection, "none of its clusterSets is bound in its namespace: " + strings.Join(cy.policy.clusterSets, ", ")
	case cy.members.None():
		return ReasonSetsEmpty, "no cluster is a member of its sets"
	case wanted == 0:
		return ReasonNoneMatched, "numberOfClusters is 0"
	case selected == 0:
		return ReasonNoneMatched, "none selected; " + cy.summarizeRejections()
	case wanted == everyCluster:
		return ReasonAll, "every cluster that fits is selected"
	case selected < wanted:
		return ReasonNotAll, fmt.Sprintf("%d of %d selected; %s", selected, wanted, cy.summarizeRejections())
	}
	return ReasonAll, fmt.Sprintf("%d of %d selected", selected, wanted)
}

// summarizeRejections counts the members of the Placement's sets that were not selected, by cause.
func (cy *cycle) summarizeRejections() string {
	total := int(cy.members.Count())
	var parts []string
	add := func(count int, cause string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, cause))
		}
	}
	add(total-cy.taintedCount-cy.missingKeyCount-cy.feasibleCount, "failing the predicates")
	add(cy.taintedCount, "tainted")
	add(cy.missingKeyCount, "without a spread key")
	add(cy.feasibleCount-len(cy.result.Selected), "over maxSkew")
	if len(parts) == 0 {
		return "its sets have no more"
	}
	return fmt.Sprintf("%d in its sets: %s", total, strings.Join(parts, ", "))
}
