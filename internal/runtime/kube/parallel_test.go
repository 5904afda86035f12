package kube

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errBroken = errors.New("broken")

func TestEachCancelsTheRest(t *testing.T) {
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

func TestTryEachGoesOnAndPrefersARealFailure(t *testing.T) {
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
	results := []error{apierrors.NewConflict(schema.GroupResource{}, "a", nil), apierrors.NewAlreadyExists(schema.GroupResource{}, "a"), ErrStale, nil}
	err := Retry(func() (err error) {
		err, results = results[0], results[1:]
		return err
	})
	if !errors.Is(err, ErrStale) {
		t.Errorf("got %v", err)
	}
}
