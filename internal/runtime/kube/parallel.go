package kube

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// ForEach calls do for all, Writers at a time. The first failure cancels the rest, and is returned.
func ForEach[T any](ctx context.Context, all []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Writers)
	for _, one := range all {
		group.Go(func() error { return do(ctx, one) })
	}
	return group.Wait()
}

// TryForEach calls do for all, limit at a time, and goes on past failures. It returns the most severe of them.
func TryForEach[T any](limit int, all []T, do func(T) error) (worst error) {
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(limit)
	for _, one := range all {
		group.Go(func() error {
			err := do(one)
			mu.Lock()
			defer mu.Unlock()
			worst = MoreSevere(worst, err)
			return nil
		})
	}
	_ = group.Wait()
	return worst
}

// MoreSevere picks one error to stand for two: a real failure before a lost race, and else the first.
func MoreSevere(first, second error) error {
	if first == nil || second != nil && IsStale(first) && !IsStale(second) {
		return second
	}
	return first
}

// Writers is how many writes a busy controller has under way at once. etcd commits
// concurrent writes together, and client-go keeps 25 idle connections.
const Writers = 24
