package kube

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
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

var (
	errConflict = apierrors.NewConflict(schema.GroupResource{Resource: "works"}, "web", errors.New("it was modified"))
	errExists   = apierrors.NewAlreadyExists(schema.GroupResource{Resource: "works"}, "web")
	errGone     = apierrors.NewNotFound(schema.GroupResource{Resource: "works"}, "web")
)

func TestAFailureIsNotHiddenByWhatIsJoinedToIt(t *testing.T) {
	for _, c := range []struct {
		err       error
		isFailure bool
	}{
		{errConflict, false},
		{fmt.Errorf("create: %w", errExists), false},
		{errors.Join(ErrStale, errConflict, errExists, errGone), false},
		{errors.Join(context.Canceled, errConflict), false},
		{errors.Join(ErrStale, errBroken), true},
		{errors.Join(errBroken, errConflict), true},
		{errors.Join(errGone, errBroken), true},
		{errors.Join(context.Canceled, errBroken), true},
		{fmt.Errorf("sync: %w", errors.Join(errExists, errors.Join(ErrStale, errBroken))), true},
	} {
		if _, err := Result(0, StaleIfGone(c.err)); (err != nil && !IsStale(err)) != c.isFailure {
			t.Errorf("%q ends a reconcile with %v", c.err, err)
		}
		if c.isFailure && IsStale(c.err) {
			t.Errorf("%q counts as a lost race", c.err)
		}
	}
	tries := 0
	if err := Retry(func() error { tries++; return errors.Join(errConflict, errBroken) }); err == nil || tries != 1 {
		t.Errorf("a failure was tried %d times, and ended with %v", tries, err)
	}
}

// syncFunc is told how often its key has been tried before.
type syncFunc func(key string, tries int) (reconcile.Result, error)

// runController runs a controller for two minutes of simulated time. It returns the pauses between each key's tries, and the log.
func runController(t *testing.T, keys []string, sync syncFunc) (map[string][]time.Duration, string) {
	t.Helper()
	var log bytes.Buffer
	pauses := map[string][]time.Duration{}
	synctest.Test(t, func(t *testing.T) {
		last, tries := map[string]time.Time{}, map[string]int{}
		options := Workers[string](1)
		options.LogConstructor = func(key *string) logr.Logger {
			return logr.FromSlogHandler(slog.NewTextHandler(&log, nil)).WithValues("key", *cmp.Or(key, new("")))
		}
		options.Reconciler = BackOff(reconcile.TypedFunc[string](func(_ context.Context, key string) (reconcile.Result, error) {
			if tries[key] > 0 {
				pauses[key] = append(pauses[key], time.Since(last[key]))
			}
			last[key] = time.Now()
			tries[key]++
			return sync(key, tries[key]-1)
		}))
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
	pauses, log := runController(t, []string{"stuck", "polled", "unlucky"}, func(key string, tries int) (reconcile.Result, error) {
		switch {
		case key == "stuck":
			return Result(0, errExists)
		case key == "polled":
			return Result(time.Second, errConflict)
		case tries%2 == 0:
			return Result(0, ErrStale)
		}
		return Result(3*time.Second, nil)
	})
	if stuck := pauses["stuck"]; len(stuck) > 25 || stuck[0] != staleRetry || slices.Max(stuck) != 10*time.Second {
		t.Errorf("a key that always loses was tried %d times, with pauses from %v to %v", len(stuck), stuck[0], slices.Max(stuck))
	}
	if longest := slices.Max(pauses["polled"]); longest != time.Second {
		t.Errorf("a key that is due every second had a longest pause of %v", longest)
	}
	for i, pause := range pauses["unlucky"] {
		if i%2 == 0 && pause != staleRetry {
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
