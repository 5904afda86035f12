package kube

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
)

var errBroken = errors.New("broken")

func TestForEachCancelsTheRest(t *testing.T) {
	err := ForEach(t.Context(), []error{nil, errBroken, nil}, func(ctx context.Context, err error) error {
		if err == nil {
			<-ctx.Done()
			return ctx.Err()
		}
		return err
	})
	if !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
}

func TestTryForEachGoesOnAndPrefersARealFailure(t *testing.T) {
	for _, c := range []struct {
		results []error
		want    error
	}{
		{[]error{nil, nil}, nil},
		{[]error{ErrStale, nil}, ErrStale},
		{[]error{ErrStale, errBroken, nil}, errBroken},
		{[]error{errBroken, ErrStale, context.Canceled}, errBroken},
	} {
		var calls atomic.Int32
		got := TryForEach(1, c.results, func(err error) error {
			calls.Add(1)
			return err
		})
		if !errors.Is(got, c.want) || int(calls.Load()) != len(c.results) {
			t.Errorf("%v gave %v after %d calls, want %v", c.results, got, calls.Load(), c.want)
		}
	}
}

func TestRetryRepeatsOnlyALostRace(t *testing.T) {
	results := []error{errConflict, errExists, ErrStale, nil}
	err := Retry(func() error {
		err := results[0]
		results = results[1:]
		return err
	})
	if !errors.Is(err, ErrStale) {
		t.Errorf("got %v", err)
	}
}
