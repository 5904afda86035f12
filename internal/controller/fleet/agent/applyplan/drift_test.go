package applyplan

import (
	"testing"
	"time"
)

func TestDriftBetween(t *testing.T) {
	intact := managed("work", "f:a: {}, f:b: {}")
	for name, test := range map[string]struct {
		found, repaired string
		want            Drift
	}{
		"nothing":         {intact, intact, Drift{}},
		"a further one":   {intact, managed("work", "f:a: {}, f:b: {}", "other", "f:c: {}"), Drift{}},
		"a reclaimed one": {managed("work", "f:a: {}", "work-patch", "f:b: {}"), intact, Drift{}},
		"a removal":       {managed("work", "f:a: {}"), intact, Drift{Fields: []string{".b"}}},
		"a change": {
			managed("work", "f:a: {}", "scaler", "f:b: {}", "bystander", "f:c: {}"),
			managed("work", "f:a: {}, f:b: {}", "bystander", "f:c: {}"),
			Drift{Fields: []string{".b"}, Managers: []string{"scaler"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			found, repaired := object(t, deployment, test.found), object(t, deployment, test.repaired)
			expect(t, DriftBetween(found.GetManagedFields(), repaired.GetManagedFields(), own), test.want)
		})
	}
}

var (
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	scaled = Drift{Fields: []string{".spec.replicas"}, Managers: []string{"scaler"}}
)

// simulate plays an hour against a writer that comes back so long after each repair, until it stops. It looks once a second.
func simulate(comeback, stop time.Duration) (repairs int, began, ended time.Duration) {
	var backoff DriftBackoff
	var due time.Duration
	for passed := time.Second; passed <= time.Hour; passed += time.Second {
		now := start.Add(passed)
		wasActive := backoff.IsActive()
		switch {
		case passed < due || due > stop:
			backoff = backoff.Intact(now)
		case !backoff.Delays(now, scaled):
			backoff = backoff.Repaired(now, scaled)
			repairs++
			due = passed + comeback
		}
		if backoff.IsActive() && began == 0 {
			began = passed
		}
		if wasActive && !backoff.IsActive() && ended == 0 {
			ended = passed
		}
	}
	return repairs, began, ended
}

func TestDriftBackoff(t *testing.T) {
	const second, minute, hour = time.Second, time.Minute, time.Hour
	for name, test := range map[string]struct {
		comeback, stop time.Duration
		repairs        int
		began, ended   time.Duration
	}{
		"a few edits":            {second, 4 * second, 4, 0, 0},
		"an edit now and then":   {11 * minute, hour, 6, 0, 0},
		"a controller":           {0, hour, 24, 5 * second, 0},
		"a controller that ends": {0, 6 * second, 7, 5 * second, 38 * second},
		"an autoscaler":          {15 * second, hour, 23, 61 * second, 0},
		"a slow resync":          {2 * minute, hour, 20, 8*minute + second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			repairs, began, ended := simulate(test.comeback, test.stop)
			expect(t, []any{repairs, began, ended}, []any{test.repairs, test.began, test.ended})
		})
	}
}

func TestDriftBackoffDelaysADeletionOnlyIfItIsAboutThose(t *testing.T) {
	deleted := Drift{Deleted: true}
	var overFields, overDeletion DriftBackoff
	for range immediateRepairs {
		overFields = overFields.Repaired(start, scaled)
		overDeletion = overDeletion.Repaired(start, deleted)
	}
	expect(t, []bool{overFields.Delays(start, deleted), overDeletion.Delays(start, deleted)}, []bool{false, true})
	expect(t, overFields.NextCheck(start), time.Second)
	expect(t, overFields.NextCheck(start.Add(initialDelay)), 29*time.Second)
}

func TestAnIntactObjectIsNotWrittenUntilItsBackoffEnds(t *testing.T) {
	var backoff DriftBackoff
	expect(t, backoff.SkipsWrite(start, Drift{}), false)
	for range immediateRepairs {
		backoff = backoff.Repaired(start, scaled)
	}
	expect(t, backoff.SkipsWrite(start, scaled), true)
	expect(t, backoff.SkipsWrite(start.Add(initialDelay), scaled), false)
	expect(t, backoff.SkipsWrite(start.Add(initialDelay), Drift{}), true)
	expect(t, backoff.SkipsWrite(start.Add(time.Hour), Drift{}), false)
}
