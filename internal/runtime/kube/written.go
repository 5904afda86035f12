package kube

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// Written lets a controller read its own writes: it remembers each until the cache shows it. The controller then either plans
// from [Written.Overlay], or waits until [Written.Satisfied]. Both take every cached object that it may have written.
//
// The cache may never show a new object that someone deletes at once, so a controller that creates objects must also call
// [Written.Expire]. The zero value is ready for one that only updates them.
type Written[T client.Object] struct {
	// Timeout is how long after the last write the cache is given to catch up.
	Timeout time.Duration
	// Clock is the system's if it is nil.
	Clock clock.PassiveClock

	mu        sync.Mutex
	pending   map[types.UID]*pendingWrite[T]
	lastWrite time.Time
}

// pendingWrite is what the cache has yet to show of one object.
type pendingWrite[T client.Object] struct {
	object T
	// isNew is true until the cache has had the object. Only after that does its absence mean that it was deleted.
	isNew     bool
	deletedAt *metav1.Time
}

// Created takes an object as the API server returned it. It must not be edited afterwards.
func (w *Written[T]) Created(object T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remember(object).isNew = true
}

// Updated takes an object as the API server returned it. It must not be edited afterwards.
func (w *Written[T]) Updated(object T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remember(object)
}

// Deleted takes the last known version of an object. It must not be edited afterwards.
func (w *Written[T]) Deleted(object T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remember(object).deletedAt = new(metav1.NewTime(w.now()))
}

func (w *Written[T]) remember(object T) *pendingWrite[T] {
	if w.pending == nil {
		w.pending = map[types.UID]*pendingWrite[T]{}
	}
	write := w.pending[object.GetUID()]
	if write == nil {
		write = &pendingWrite[T]{}
		w.pending[object.GetUID()] = write
	}
	write.object = object
	w.lastWrite = w.now()
	return write
}

// Overlay returns the objects as they will be once the cache has caught up: the cached ones in their order, and then the new ones.
// One that was deleted has a deletion timestamp, since a finalizer may hold it.
func (w *Written[T]) Overlay(cached []T) []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetCached(cached)
	objects := make([]T, 0, len(cached))
	for _, object := range cached {
		if write := w.pending[object.GetUID()]; write != nil {
			object = write.over(object)
		}
		objects = append(objects, object)
	}
	for _, write := range w.pending {
		if write.isNew && write.deletedAt == nil {
			objects = append(objects, write.object)
		}
	}
	return objects
}

// Satisfied reports whether the cached objects show every write.
func (w *Written[T]) Satisfied(cached []T) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetCached(cached)
	return len(w.pending) == 0
}

// CacheReached takes a resource version that the cache had before it was read. A new object from before that version
// which the cache lacks has been deleted, so there is no need to wait for the Timeout.
func (w *Written[T]) CacheReached(resourceVersion string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, write := range w.pending {
		if resourceVersion != "" && !objectmeta.Newer(write.object, resourceVersion) {
			write.isNew = false
		}
	}
}

// Pending reports whether any write is remembered.
func (w *Written[T]) Pending() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pending) > 0
}

// ExpiresIn returns when to come back and call Expire, which no event announces. It is zero only if no write is remembered.
func (w *Written[T]) ExpiresIn() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pending) == 0 {
		return 0
	}
	return max(w.timeLeft(), time.Millisecond)
}

// Expire comes after Overlay or Satisfied. Once the Timeout has passed, it hands over the writes that the cache still lacks, for
// only the API server can tell whether the cache lags or they were undone. It then reports true, and the pass must not plan.
func (w *Written[T]) Expire(to *Unconfirmed) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pending) == 0 || w.timeLeft() > 0 {
		return false
	}
	for _, write := range w.pending {
		to.Add(write.object)
	}
	w.pending = nil
	return true
}

// forgetCached drops the writes that the cache shows, and those to objects that have left it.
func (w *Written[T]) forgetCached(cached []T) {
	if len(w.pending) == 0 {
		return
	}
	stillPending := map[types.UID]*pendingWrite[T]{}
	for _, object := range cached {
		write := w.pending[object.GetUID()]
		if write == nil {
			continue
		}
		write.isNew = false
		if !write.isShownBy(object) {
			stillPending[object.GetUID()] = write
		}
	}
	for uid, write := range w.pending {
		if write.isNew {
			stillPending[uid] = write
		}
	}
	w.pending = stillPending
}

func (w *Written[T]) timeLeft() time.Duration { return w.Timeout - w.now().Sub(w.lastWrite) }

func (w *Written[T]) now() time.Time {
	if w.Clock == nil {
		return time.Now()
	}
	return w.Clock.Now()
}

func (p *pendingWrite[T]) isShownBy(cached T) bool {
	lacksDeletion := p.deletedAt != nil && cached.GetDeletionTimestamp() == nil
	return !lacksDeletion && !objectmeta.Older(cached, p.object.GetResourceVersion())
}

// over applies the write to the cached object, which it does not edit.
func (p *pendingWrite[T]) over(cached T) T {
	object := cached
	if objectmeta.Older(cached, p.object.GetResourceVersion()) {
		object = p.object
	}
	if p.deletedAt != nil && object.GetDeletionTimestamp() == nil {
		object = object.DeepCopyObject().(T)
		object.SetDeletionTimestamp(p.deletedAt)
	}
	return object
}
