// Package model plays the fleet's pure plans against a simulated hub and members, under faults drawn from a seed.
// It stands in for all that does I/O: the API server, the scheduler, the agents and DNS.
//
// These must hold after every write:
//   - A set that had a ready copy has one, and so does each of its Placements, unless its removal was asked for.
//   - A halted template reaches no further cluster.
//   - Nothing is deleted that another work or a rule keeps.
//   - A member that is away, or about to be chosen again, keeps its work.
//   - A copy goes only after resolvers have forgotten it, and one that stops first never runs twice.
//
// Once the faults have ended, everything must converge.
package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/property"
)

// faults are what people and networks do.
var faults = map[string]func(*simulation){
	"cut a link":  func(sim *simulation) { sim.anyMember().isLinked = false },
	"heal a link": func(sim *simulation) { sim.anyMember().isLinked = true },
	"move":        func(sim *simulation) { sim.anyPlacement().move() },
	"choose none": func(sim *simulation) { sim.anyPlacement().chooseNone() },
	// A deleted binding looks the same to the set.
	"mistype the selector":  func(sim *simulation) { sim.anyPlacement().mistypeSelector() },
	"mistype the reference": func(sim *simulation) { sim.anyPlacement().mistypeReference() },
	"fix the reference":     func(sim *simulation) { sim.anyPlacement().fixReference() },
	"edit":                  func(sim *simulation) { sim.editTemplate(false) },
	"edit badly":            func(sim *simulation) { sim.editTemplate(true) },
	"recover": func(sim *simulation) {
		delete(sim.bad, sim.version)
		sim.isHalted = false
	},
	"drain":   func(sim *simulation) { sim.anyMember().cluster.Annotations[api.DrainAnnotation] = "true" },
	"undrain": func(sim *simulation) { delete(sim.anyMember().cluster.Annotations, api.DrainAnnotation) },
	"confirm": func(sim *simulation) { sim.set.Annotations[api.ConfirmRemovalAnnotation] = fmt.Sprint(sim.nextID()) },
	"resume": func(sim *simulation) {
		sim.set.Annotations[api.ResumeAnnotation] = fmt.Sprint(sim.nextID())
		sim.isHalted = false
		sim.isResumed = true
	},
	"add or delete another work": func(sim *simulation) { sim.anyMember().toggleOtherWork() },
	"wait":                       func(sim *simulation) { sim.tick(time.Minute) },
}

// Each mix of few faults reaches its own corners far more often than the mix of all does.
var mixes = []struct {
	name   string
	faults []string
	// regions is the number of Placements, which divide the clusters among them.
	regions    int
	stopsFirst bool
	// reaches are the states that some run must come to, or else the mix would prove nothing.
	reaches []string
}{
	{"links", []string{"cut a link", "heal a link", "heal a link"}, 1, false, []string{"ClusterAway", "PlacementUndecided"}},
	{"moves", []string{"move"}, 1, false, []string{"AwaitingReplacement", "WaitingForCaches", "Removing"}},
	{"typos", []string{"mistype the selector", "mistype the reference", "fix the reference"}, 1, false, []string{"LastCopy"}},
	{"halts", []string{"edit badly", "cut a link", "drain"}, 1, false, []string{"RolloutHalted", "last good template"}},
	{"objects", []string{"edit", "add or delete another work"}, 1, false, []string{"Delete", "Release", "Leave", "Wait"}},
	{"drains", []string{"drain", "undrain", "move", "wait"}, 1, false, []string{"DrainRefused", "Drained"}},
	{"all", slices.Sorted(maps.Keys(faults)), 1, false, []string{"asked removal"}},
	{"all, stopping first", slices.Sorted(maps.Keys(faults)), 1, true, []string{"Removing"}},
	{"moves in two regions", []string{"move", "cut a link", "heal a link"}, 2, false, []string{"AwaitingReplacement", "Removing"}},
	{"halts in two regions", []string{"edit badly", "move", "mistype the reference"}, 2, false, []string{"RolloutHalted"}},
	{"all in two regions", slices.Sorted(maps.Keys(faults)), 2, false, []string{"LastCopy", "RolloutHalted", "asked removal"}},
	{"all in two regions, stopping first", slices.Sorted(maps.Keys(faults)), 2, true, []string{"Removing"}},
}

func TestDeliveryUnderFaults(t *testing.T) {
	for _, mix := range mixes {
		t.Run(mix.name, func(t *testing.T) {
			seen := sets.New[string]()
			property.Check(t, 150, func(t *rapid.T) {
				sim := newSimulation(t, mix.regions, mix.stopsFirst, seen)
				sim.checkConverges()
				for range rapid.IntRange(1, 10).Draw(t, "faults") {
					faults[rapid.SampledFrom(mix.faults).Draw(t, "fault")](sim)
					sim.run(rapid.IntRange(0, 12).Draw(t, "rounds"))
				}
				sim.heal()
				sim.checkConverges()
			})
			if !seen.HasAll(mix.reaches...) {
				t.Errorf("the faults have led to %q, and not to all of %q", sets.List(seen), mix.reaches)
			}
		})
	}
}

// run lets the parts act in any order. Each may be skipped, or killed after any of its writes.
func (sim *simulation) run(rounds int) {
	sim.mayKill = true
	for range rounds {
		parts := sim.parts()
		sim.random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		for _, part := range parts {
			if sim.random.IntN(4) > 0 {
				part()
			}
		}
		sim.tick(time.Second)
	}
	sim.mayKill = false
}

func (sim *simulation) parts() []func() {
	parts := []func(){sim.syncSet}
	for _, p := range sim.placements {
		parts = append(parts, p.schedule)
	}
	for _, m := range sim.members {
		parts = append(parts, m.followLease, m.followAvailability, m.syncDrain, m.syncWorks, m.syncSite, m.runPods)
	}
	return parts
}

// heal ends all faults. It leaves at most one drain, which must then come to its end.
func (sim *simulation) heal() {
	for i, m := range sim.members {
		m.isLinked = true
		if i > 0 {
			delete(m.cluster.Annotations, api.DrainAnnotation)
		}
	}
	for _, p := range sim.placements {
		p.fixReference()
		p.edit(sets.New(p.region...), new(int32(len(p.region)/2)))
	}
	if sim.bad[sim.version] || sim.isResumed || sim.record != nil && len(sim.record.Halts) > 0 {
		sim.editTemplate(false)
	}
}

func (sim *simulation) runUntilIdle() {
	const (
		maxRounds = 100
		// idleRounds is how many rounds in a row must pass with no write.
		idleRounds = 15
	)
	quiet := 0
	for rounds := 0; quiet < idleRounds; rounds++ {
		if rounds > maxRounds {
			sim.Fatalf("it does not come to rest: %s", sim.outcome.Message)
		}
		before := sim.writes
		for _, part := range sim.parts() {
			part()
		}
		sim.tick(time.Second)
		quiet++
		if sim.writes != before {
			quiet = 0
		}
	}
}

func (sim *simulation) checkConverges() {
	sim.runUntilIdle()
	if strings.Contains(sim.outcome.Message, "left the rollout before it was through") {
		// Healing the faults has itself removed a canary, and only a person can say that its template is good.
		faults["resume"](sim)
		sim.runUntilIdle()
	}
	if sim.outcome.State != status.StateReady {
		sim.Fatalf("the set has come to rest as %+v", sim.outcome)
	}
	for _, m := range sim.members {
		isChosen := m.isDecided()
		runsTemplate := m.running() == sim.version
		if runsTemplate != isChosen || (m.work != nil) != isChosen {
			sim.Fatalf("%s runs version %d of %d, and is chosen: %v", m.cluster.Name, m.running(), sim.version, isChosen)
		}
		if asked, _ := drain.IsRequested(m.cluster); asked && drain.StoredStep(m.cluster).Reason != drain.ReasonDrained {
			sim.Fatalf("the drain of %s has come to rest as %+v", m.cluster.Name, drain.StoredStep(m.cluster))
		}
	}
}
