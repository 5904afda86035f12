// Package upgrade decides to which version of RabbitMQ a broker may go. It does no I/O.
package upgrade

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// directUpgrades lists where RabbitMQ's release notes let a series go, apart from the next series of its major version.
var directUpgrades = map[string][]string{"3.13": {"4.0", "4.1", "4.2"}, "4.0": {"4.2"}}

// lastOf3 is the series that a node has to reach before any of version 4.
const lastOf3 = "3.13"

// Step is a change of the version of RabbitMQ on one node's data.
type Step struct{ from, to *version.Version }

// NewStep takes versions as RabbitMQ prints them.
func NewStep(from, to string) (Step, error) {
	fromVersion, err := version.ParseGeneric(from)
	if err != nil {
		return Step{}, err
	}
	toVersion, err := version.ParseGeneric(to)
	if err != nil {
		return Step{}, err
	}
	return Step{from: fromVersion, to: toVersion}, nil
}

func series(v *version.Version) string { return fmt.Sprintf("%d.%d", v.Major(), v.Minor()) }

// NeedsFeatureFlags reports whether a node may refuse to start unless all stable ones were enabled before the step.
func (s Step) NeedsFeatureFlags() bool { return series(s.from) != series(s.to) }

// BreaksKhepri reports whether the step cannot be taken with Khepri enabled, which was experimental and had another format until 4.0.
func (s Step) BreaksKhepri() bool { return s.from.Major() < 4 && s.to.Major() >= 4 }

// Refusal says why RabbitMQ does not support the step. It is empty if it does.
func (s Step) Refusal() string {
	from, to := series(s.from), series(s.to)
	next := fmt.Sprintf("%d.%d", s.from.Major(), s.from.Minor()+1)
	if from == lastOf3 {
		next = "4.2"
	}
	switch {
	case s.to.LessThan(s.from):
		return fmt.Sprintf("RabbitMQ does not support a downgrade from %s to %s", s.from, s.to)
	case from == "3.11" && to != from && s.from.Patch() < 18:
		return fmt.Sprintf("RabbitMQ %s has to go to 3.11.18 or a later 3.11 first", s.from)
	case to == from || to == next || slices.Contains(directUpgrades[from], to):
		return ""
	case s.to.Major() > max(s.from.Major(), 4):
		return fmt.Sprintf("berth does not know whether RabbitMQ can go from %s to %s", s.from, s.to)
	}
	return fmt.Sprintf("RabbitMQ cannot go from %s to %s in one step, and has to go to %s first", s.from, s.to, next)
}
