package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

func TestAFailureIsReportedOnceAndStillRetried(t *testing.T) {
	noCRD, noQuota := errors.New("no CRD"), errors.New("no quota")
	results := map[string][]error{
		"a": {noCRD, noCRD, noCRD, noQuota, errWaiting.After(time.Second), noQuota, noQuota, nil},
		"b": {noCRD, nil},
	}
	reported := map[string][]error{}
	var passesOfA []time.Duration
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		err := Unmanaged[string]{
			Name:    "flaky",
			Workers: 1,
			Source: source.TypedFunc[string](func(_ context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
				queue.Add("a")
				queue.Add("b")
				return nil
			}),
			Sync: func(_ context.Context, pass *Pass, key string) error {
				if key == "a" {
					passesOfA = append(passesOfA, pass.Now().Sub(start))
				}
				result := results[key][0]
				results[key] = results[key][1:]
				return result
			},
			OnFailure: func(key string, err error) { reported[key] = append(reported[key], err) },
		}.Run(ctx)
		if err != nil {
			t.Fatal(err)
		}
	})
	if got, want := fmt.Sprint(reported), "map[a:[no CRD no quota no quota] b:[no CRD]]"; got != want {
		t.Errorf("the reports are %s, want %s", got, want)
	}
	if got, want := fmt.Sprint(passesOfA), "[0s 50ms 150ms 350ms 750ms 1.75s 1.8s 1.9s]"; got != want {
		t.Errorf("the passes are at %s, want %s", got, want)
	}
}

func TestAPassThatAStopCutsShortIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		singleton := &Singleton{Name: "stopped", OnFailure: func(err error) { t.Errorf("it reports %v", err) }}
		err := singleton.Run(ctx, func(ctx context.Context, _ *Pass) error {
			<-ctx.Done()
			return errBroken
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestASingletonGathersTriggersAndKeepsItsPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		singleton := &Singleton{Name: "report", Debounce: time.Second}
		singleton.Trigger()
		for _, at := range []time.Duration{10 * time.Second, 10*time.Second + 500*time.Millisecond} {
			time.AfterFunc(at, singleton.Trigger)
		}
		start := time.Now()
		var passes []time.Duration
		err := singleton.Run(ctx, func(_ context.Context, pass *Pass) error {
			passes = append(passes, pass.Now().Sub(start))
			pass.RequeueAfter(time.Minute)
			return nil
		})
		if want := []time.Duration{time.Second, 11 * time.Second, 71 * time.Second}; err != nil || !slices.Equal(passes, want) {
			t.Errorf("the passes are at %v, want %v: %v", passes, want, err)
		}
	})
}
