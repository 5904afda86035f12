package manifestwork

import (
	"errors"
	"testing"
	"time"

	"berth.dev/berth/internal/runtime/reconcile"
)

func TestAFailureIsLoggedOnceAndStillRetried(t *testing.T) {
	noCRD, noQuota := errors.New("no CRD"), errors.New("no quota")
	repeats := newRepeatFilter()
	for i, step := range []struct {
		work     string
		err      error
		isLogged bool
		delay    time.Duration
	}{
		{"a", noCRD, true, 0},
		{"a", noCRD, false, 100 * time.Millisecond},
		{"a", noCRD, false, 200 * time.Millisecond},
		{"b", noCRD, true, 0},
		{"a", noQuota, true, 0},
		{"a", nil, false, 0},
		{"a", noQuota, true, 0},
		{"a", noQuota, false, 100 * time.Millisecond},
	} {
		err := repeats.filter(step.work, step.err)
		waiting, _ := errors.AsType[reconcile.WaitingError](err)
		if reconcile.IsFailure(err) != step.isLogged || waiting.Delay != step.delay {
			t.Errorf("step %d ends with %#v", i, err)
		}
	}
}
