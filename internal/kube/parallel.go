package kube

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Each calls do for all, Writers at a time. The first failure cancels the rest, and is returned.
func Each[T any](ctx context.Context, all []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Writers)
	for _, one := range all {
		group.Go(func() error { return do(ctx, one) })
	}
	return group.Wait()
}

// TryEach calls do for all, limit at a time, and goes on past failures. It returns the Worse of them.
func TryEach[T any](limit int, all []T, do func(T) error) (worst error) {
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(limit)
	for _, one := range all {
		group.Go(func() error {
			err := do(one)
			mu.Lock()
			defer mu.Unlock()
			worst = Worse(worst, err)
			return nil
		})
	}
	_ = group.Wait()
	return worst
}

// Worse picks one error to stand for two: a real failure before a lost race, and else the first.
func Worse(first, second error) error {
	if first == nil || second != nil && IsStale(first) && !IsStale(second) {
		return second
	}
	return first
}
