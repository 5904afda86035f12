package soak

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var rounds = flag.Int("soak.rounds", 2, "how many rounds of faults TestDeliverySoak runs; it takes 2 to inject every fault")

func TestDeliverySoak(t *testing.T) {
	t.Parallel()
	takeProcessor(t)
	// This is not left to t.Log, which a timeout would lose.
	fmt.Printf("The delivery soak's seed is %d. To repeat it: make soak RUN=Delivery SEED=%[1]d ROUNDS=%d\n", chosenSeed(), *rounds)
	f := newFleet(t)
	f.populate()
	forApps, forSites := shuffler[appFault]{all: appFaults}, shuffler[siteFault]{all: siteFaults}
	for round := range *rounds {
		f.note("round %d begins", round+1)
		scripts := []script{{f.pause(0, 8*time.Second), f.killHub}}
		for _, a := range f.apps {
			var steps script
			if round == 0 {
				// Each application begins on every site, so this removes one of its works, and prunes another.
				steps = append(f.move(a), f.edit(a, good)...)
			}
			scripts = append(scripts, slices.Concat(steps, script{f.pause(0, 3*time.Second)}, forApps.next(f.random)(f, a)))
		}
		for _, s := range f.sites {
			scripts = append(scripts, append(script{f.pause(0, 2*time.Second)}, forSites.next(f.random)(f, s)...))
		}
		f.play(scripts...)
		f.settle()
	}
	t.Logf("the stores showed: %v", f.seen)
	for _, event := range events {
		if f.seen[event] == 0 {
			t.Errorf("the run has not exercised this: %s", event)
		}
	}
}

// shuffler returns each of its items once, in random order, before it repeats any.
type shuffler[T any] struct{ all, left []T }

func (d *shuffler[T]) next(random *rand.Rand) T {
	if len(d.left) == 0 {
		d.left = shuffled(random, d.all)
	}
	item := d.left[0]
	d.left = d.left[1:]
	return item
}

func shuffled[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// step is an action or a condition. It is tried until it returns nil.
type step func() error

type script []step

// play runs the scripts side by side, and checks the stores between any two steps of one.
func (f *fleet) play(scripts ...script) {
	f.Helper()
	progressed, reported := time.Now(), time.Now()
	for len(scripts) > 0 {
		time.Sleep(50 * time.Millisecond)
		f.checkAlive()
		f.checkStores()
		f.runCopies()
		var waits []error
		for i, steps := range scripts {
			if err := steps[0](); err != nil {
				waits = append(waits, err)
			} else {
				scripts[i], progressed, reported = steps[1:], time.Now(), time.Now()
			}
		}
		if time.Since(progressed) > settleTimeout {
			f.Fatalf("%v: %v", errUnsettled, errors.Join(waits...))
		} else if time.Since(reported) > 15*time.Second {
			f.note("%v", errors.Join(waits...))
			reported = time.Now()
		}
		scripts = slices.DeleteFunc(scripts, func(steps script) bool { return len(steps) == 0 })
	}
}

// pause only spreads the faults over time. No check depends on what has happened by its end.
func (f *fleet) pause(least, most time.Duration) step {
	length := between(f.random, least, most)
	var end time.Time
	return func() error {
		if end.IsZero() {
			end = time.Now().Add(length)
		}
		return until(time.Now().After(end), "the end of a pause")
	}
}

func until(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf("waiting for "+format, args...)
}
