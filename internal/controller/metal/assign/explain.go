package assign

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// Verdict says what one server is to a claim.
type Verdict struct {
	Server string `json:"server"`
	// Rejection is empty for a server that the claim holds or could have.
	Rejection Rejection `json:"obstacle,omitempty"`
	Why       string    `json:"why"`
}

// Explain gives a verdict on each server by name, or only on the one that a waiting claim names.
func Explain(servers map[string]*metalv1.Server, claim *metalv1.ServerClaim) []Verdict {
	verdicts := []Verdict{}
	selector, err := selectorOf(claim)
	if err != nil {
		return verdicts
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := servers[name]
		rejection := Mismatched
		switch ref := claim.Spec.ServerRef; {
		case Refers(server, claim):
			verdicts = append(verdicts, Verdict{Server: name, Why: "is held by this claim"})
			continue
		case ref != nil && ref.Name != name:
			continue
		case selector.Matches(labels.Set(server.Labels)):
			rejection = filter(claim, server)
		}
		verdicts = append(verdicts, Verdict{Server: name, Rejection: rejection, Why: describe(rejection, claim, server)})
	}
	return verdicts
}
