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
// Once the faults are mended, everything must settle.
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
var faults = map[string]func(*world){
	"cut a link":  func(w *world) { w.anyMember().isLinked = false },
	"heal a link": func(w *world) { w.anyMember().isLinked = true },
	"move":        func(w *world) { w.anyPlacement().move() },
	"choose none": func(w *world) { w.anyPlacement().chooseNone() },
	// A deleted binding looks the same to the set.
	"mistype the selector":  func(w *world) { w.anyPlacement().mistypeSelector() },
	"mistype the reference": func(w *world) { w.anyPlacement().mistypeReference() },
	"mend the reference":    func(w *world) { w.anyPlacement().mendReference() },
	"edit":                  func(w *world) { w.editTemplate(false) },
	"edit badly":            func(w *world) { w.editTemplate(true) },
	"recover": func(w *world) {
		delete(w.bad, w.version)
		w.isHalted = false
	},
	"drain":   func(w *world) { w.anyMember().cluster.Annotations[api.DrainAnnotation] = "true" },
	"undrain": func(w *world) { delete(w.anyMember().cluster.Annotations, api.DrainAnnotation) },
	"confirm": func(w *world) { w.set.Annotations[api.ConfirmRemovalAnnotation] = fmt.Sprint(w.nextID()) },
	"resume": func(w *world) {
		w.set.Annotations[api.ResumeAnnotation] = fmt.Sprint(w.nextID())
		w.isHalted, w.isResumed = false, true
	},
	"add or delete another work": func(w *world) { w.anyMember().toggleOtherWork() },
	"wait":                       func(w *world) { w.tick(time.Minute) },
}

// Each mix of few faults reaches its own corners far more often than the mix of all does.
var mixes = []struct {
	name   string
	faults []string
	// regions is the number of Placements, which share the clusters out among them.
	regions    int
	stopsFirst bool
	// reaches are the states that some run must come to, or else the mix would prove nothing.
	reaches []string
}{
	{"links", []string{"cut a link", "heal a link", "heal a link"}, 1, false, []string{"ClusterAway", "PlacementUndecided"}},
	{"moves", []string{"move"}, 1, false, []string{"AwaitingReplacement", "WaitingForCaches", "Removing"}},
	{"typos", []string{"mistype the selector", "mistype the reference", "mend the reference"}, 1, false, []string{"LastCopy"}},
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
				w := newWorld(t, mix.regions, mix.stopsFirst, seen)
				w.settle()
				for range rapid.IntRange(1, 10).Draw(t, "faults") {
					faults[rapid.SampledFrom(mix.faults).Draw(t, "fault")](w)
					w.run(rapid.IntRange(0, 12).Draw(t, "rounds"))
				}
				w.mend()
				w.settle()
			})
			if !seen.HasAll(mix.reaches...) {
				t.Errorf("the faults have led to %q, and not to all of %q", sets.List(seen), mix.reaches)
			}
		})
	}
}

// run lets the parts act in any order. Each may be skipped, or killed after any of its writes.
func (w *world) run(rounds int) {
	w.mayKill = true
	for range rounds {
		parts := w.parts()
		w.random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		for _, part := range parts {
			if w.random.IntN(4) > 0 {
				part()
			}
		}
		w.tick(time.Second)
	}
	w.mayKill = false
}

func (w *world) parts() []func() {
	parts := []func(){w.syncSet}
	for _, p := range w.placements {
		parts = append(parts, p.schedule)
	}
	for _, m := range w.members {
		parts = append(parts, m.followLease, m.followAvailability, m.syncDrain, m.syncWorks, m.syncSite, m.runPods)
	}
	return parts
}

// mend leaves at most one drain, which must then come to its end.
func (w *world) mend() {
	for i, m := range w.members {
		m.isLinked = true
		if i > 0 {
			delete(m.cluster.Annotations, api.DrainAnnotation)
		}
	}
	for _, p := range w.placements {
		p.mendReference()
		p.edit(sets.New(p.region...), new(int32(len(p.region)/2)))
	}
	if w.bad[w.version] || w.isResumed || w.record != nil && len(w.record.Halts) > 0 {
		w.editTemplate(false)
	}
}

func (w *world) comeToRest() {
	const patience, calm = 100, 15
	for quiet, rounds := 0, 0; quiet < calm; rounds++ {
		if rounds > patience {
			w.Fatalf("it does not come to rest: %s", w.outcome.Message)
		}
		before := w.writes
		for _, part := range w.parts() {
			part()
		}
		w.tick(time.Second)
		quiet++
		if w.writes != before {
			quiet = 0
		}
	}
}

func (w *world) settle() {
	w.comeToRest()
	if strings.Contains(w.outcome.Message, "left the rollout before it was through") {
		// The mending itself has removed a canary, and only a person can say that its template is good.
		faults["resume"](w)
		w.comeToRest()
	}
	if w.outcome.State != status.StateReady {
		w.Fatalf("the set has come to rest as %+v", w.outcome)
	}
	for _, m := range w.members {
		if got, want := m.running() == w.version, m.isDecided(); got != want || (m.work != nil) != want {
			w.Fatalf("%s runs version %d of %d, and is chosen: %v", m.cluster.Name, m.running(), w.version, want)
		}
		if asked, _ := drain.IsAsked(m.cluster); asked && drain.Recorded(m.cluster).Reason != drain.ReasonDrained {
			w.Fatalf("the drain of %s has come to rest as %+v", m.cluster.Name, drain.Recorded(m.cluster))
		}
	}
}
