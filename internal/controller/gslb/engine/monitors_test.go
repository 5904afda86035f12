package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"berth.dev/berth/internal/controller/gslb/source"
)

func TestAProbeChangesAfterThreeResultsInARow(t *testing.T) {
	// Each character is one attempt, and then the state after it: + for up, and - for down.
	const attempts, want = "--+---++-+++", "+++++------+"
	var state probeState
	got := ""
	for _, attempt := range attempts {
		failure := ""
		if attempt == '-' {
			failure = "refused"
		}
		result := state.next(failure)
		if result.changed != (result.state.failure != state.failure) {
			t.Errorf("after %s, changed is %t", got, result.changed)
		}
		state = result.state
		if state.failure == "" {
			got += "+"
		} else {
			got += "-"
		}
	}
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMonitorRunsWhileItHasAReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newChangeQueue()
		m := newMonitors(queue, clock.RealClock{}, func(_ context.Context, _ string, checks int) checkResult[int] {
			return checkResult[int]{state: checks + 1, changed: true, pause: time.Second}
		})
		first, second := source.Key{Name: "first"}, source.Key{Name: "second"}
		for _, reader := range []source.Key{first, second} {
			m.get(&readSet{ctx: t.Context(), reader: reader}, "key", func() int { return 0 })
			m.retain(reader, []string{"key", "key"})
		}
		readersOfNextCheck := func() []source.Key {
			synctest.Wait()
			queue.take()
			time.Sleep(time.Second)
			synctest.Wait()
			return queue.take().readers.UnsortedList()
		}

		m.retain(first, nil)
		if readers := readersOfNextCheck(); len(readers) != 1 || readers[0] != second {
			t.Errorf("the readers are %v, want the second", readers)
		}
		m.retain(second, nil)
		if readers := readersOfNextCheck(); len(readers) > 0 || len(m.running) > 0 {
			t.Errorf("the monitor goes on, for %v", readers)
		}
	})
}
