package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

var (
	errBroken   = errors.New("broken")
	errConflict = apierrors.NewConflict(schema.GroupResource{Resource: "works"}, "web", errors.New("it was modified"))
	errExists   = apierrors.NewAlreadyExists(schema.GroupResource{Resource: "works"}, "web")
	errGone     = apierrors.NewNotFound(schema.GroupResource{Resource: "works"}, "web")
	errWaiting  = Waiting("NoSecret", "the Secret %s does not exist", "a")
	errStalled  = Stalled("BadSize", "the size is odd")
)

func TestTheErrorDecidesWhatHappensNext(t *testing.T) {
	for _, c := range []struct {
		err       error
		poll      time.Duration
		wantDelay time.Duration
		isFailure bool
	}{
		{err: nil},
		{err: nil, poll: time.Minute, wantDelay: time.Minute},
		{err: nil, poll: -time.Second},
		{err: errWaiting},
		{err: errWaiting.After(time.Second), poll: time.Minute, wantDelay: time.Second},
		{err: errStalled.After(time.Hour), poll: time.Minute, wantDelay: time.Minute},
		{err: fmt.Errorf("step: %w", errStalled.After(time.Hour)), wantDelay: time.Hour},
		{err: errors.Join(errWaiting.After(time.Hour), errStalled.After(time.Minute)), wantDelay: time.Minute},

		{err: errConflict, wantDelay: conflictBackoff},
		{err: errConflict, poll: Immediately, wantDelay: conflictBackoff},
		{err: fmt.Errorf("create: %w", errExists), wantDelay: conflictBackoff},
		{err: errors.Join(kube.ErrStale, errConflict, errExists, errGone), wantDelay: conflictBackoff},
		{err: errors.Join(errWaiting, errConflict), wantDelay: conflictBackoff},
		{err: errors.Join(context.Canceled, errConflict)},

		{err: errors.Join(errWaiting, errBroken), isFailure: true},
		{err: errors.Join(kube.ErrStale, errBroken), isFailure: true},
		{err: errors.Join(errBroken, errConflict), isFailure: true},
		{err: errors.Join(errGone, errBroken), isFailure: true},
		{err: errors.Join(context.Canceled, errBroken), isFailure: true},
		{err: fmt.Errorf("sync: %w", errors.Join(errExists, errors.Join(kube.ErrStale, errBroken))), isFailure: true},
	} {
		result, err := Loop(nil, func(_ context.Context, pass *Pass, _ string) error {
			pass.RequeueAfter(c.poll)
			return kube.StaleIfGone(c.err)
		}).Reconcile(t.Context(), "key")
		if (err != nil) != c.isFailure || result.RequeueAfter != c.wantDelay {
			t.Errorf("%v ends a pass with the error %v and the delay %v", c.err, err, result.RequeueAfter)
		}
	}
}

func TestATimeThatIsPastBringsAPassImmediately(t *testing.T) {
	now := time.Unix(1e9, 0)
	delays := map[time.Time]time.Duration{{}: 0, now.Add(-time.Hour): Immediately, now: Immediately, now.Add(time.Hour): time.Hour}
	for when, want := range delays {
		pass := &Pass{clock: clocktesting.NewFakePassiveClock(now)}
		pass.RequeueAt(when)
		if pass.requeueAfter != want {
			t.Errorf("a pass for %s comes after %s, want %s", when, pass.requeueAfter, want)
		}
	}
}

func TestAWaitCountsAlsoBesideAFailure(t *testing.T) {
	if got := WaitOrStallIn(errors.Join(errBroken, errWaiting)); got.Reason != "NoSecret" {
		t.Errorf("got %+v", got)
	}
	if got := WaitOrStallIn(errors.Join(errWaiting, errStalled)); got.Reason != "BadSize" {
		t.Errorf("a wait hides a stall: %+v", got)
	}
	if got := WaitOrStallIn(errBroken); got != (status.Outcome{}) {
		t.Errorf("a failure gives %+v", got)
	}
}

func TestOutcomesAndErrorsConvert(t *testing.T) {
	waiting := status.Waiting("NoSecret", "the Secret a does not exist")
	stalled := status.Stalled("BadSize", "the size is odd")
	for _, c := range []struct {
		err  error
		want status.Outcome
	}{
		{nil, status.Outcome{}},
		{ErrorFor(status.Ready("Done", "")), status.Outcome{}},
		{ErrorFor(waiting), waiting},
		{ErrorFor(stalled), stalled},
		{fmt.Errorf("step: %w", errWaiting), waiting},
		{errors.Join(errStalled, errWaiting), stalled},
		{errors.Join(errWaiting, errBroken), status.Retrying(errBroken)},
	} {
		if got := OutcomeOf(c.err); got != c.want {
			t.Errorf("%v gives %v, want %v", c.err, got, c.want)
		}
	}
}

// tryFunc is told how often its key has been tried before.
type tryFunc func(pass *Pass, key string, tries int) error

// runController runs a controller for two minutes of simulated time. It returns the pauses between each key's tries, and the log.
func runController(t *testing.T, keys []string, try tryFunc) (map[string][]time.Duration, string) {
	t.Helper()
	var log bytes.Buffer
	pauses := map[string][]time.Duration{}
	synctest.Test(t, func(t *testing.T) {
		last, tries := map[string]time.Time{}, map[string]int{}
		options := Workers[string](1)
		options.LogConstructor = func(key *string) logr.Logger {
			return logr.FromSlogHandler(slog.NewTextHandler(&log, nil)).WithValues("key", *cmp.Or(key, new("")))
		}
		options.Reconciler = Loop(nil, func(_ context.Context, pass *Pass, key string) error {
			if tries[key] > 0 {
				pauses[key] = append(pauses[key], pass.Now().Sub(last[key]))
			}
			last[key] = pass.Now()
			tries[key]++
			return try(pass, key, tries[key]-1)
		})
		c, err := controller.NewTypedUnmanaged("racer", options)
		if err != nil {
			t.Fatal(err)
		}
		err = c.Watch(source.TypedFunc[string](func(_ context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
			for _, key := range keys {
				queue.Add(key)
			}
			return nil
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		if err := errors.Join(err, c.Start(ctx)); err != nil {
			t.Fatal(err)
		}
	})
	return pauses, log.String()
}

func TestALastingRaceBacksOffAndIsLogged(t *testing.T) {
	pauses, log := runController(t, []string{"stuck", "polled", "unlucky"}, func(pass *Pass, key string, tries int) error {
		switch {
		case key == "stuck":
			return errExists
		case key == "polled":
			pass.RequeueAfter(time.Second)
			return errConflict
		case tries%2 == 0:
			return kube.ErrStale
		}
		pass.RequeueAfter(3 * time.Second)
		return nil
	})
	if stuck := pauses["stuck"]; len(stuck) > 25 || stuck[0] != conflictBackoff || slices.Max(stuck) != 10*time.Second {
		t.Errorf("a key that always loses was tried %d times, with pauses from %v to %v", len(stuck), stuck[0], slices.Max(stuck))
	}
	if longest := slices.Max(pauses["polled"]); longest != time.Second {
		t.Errorf("a key that is due every second had a longest pause of %v", longest)
	}
	for i, pause := range pauses["unlucky"] {
		if i%2 == 0 && pause != conflictBackoff {
			t.Fatalf("a single lost race was tried again after %v", pause)
		}
	}
	counts := map[string]int{`key=stuck .*writes in a row.*already exists`: 2, `key=polled .*Operation cannot`: 2, "unlucky": 0}
	for line, want := range counts {
		if got := len(regexp.MustCompile(line).FindAllString(log, -1)); got != want {
			t.Errorf("the log has %s %d times, want %d:\n%s", line, got, want, log)
		}
	}
}
