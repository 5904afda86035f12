package kube

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// Written remembers a controller's updates until its cache shows them, so that
// it does not try them again. The zero value is ready to use.
type Written[T metav1.Object] struct {
	mu      sync.Mutex
	objects map[types.UID]T
	// ahead holds those that were found newer than the cache since the last sweep.
	ahead map[types.UID]T
}

// Remember takes an object as the API server returned it. It must not be edited afterwards.
func (w *Written[T]) Remember(object T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.objects == nil {
		w.objects, w.ahead = map[types.UID]T{}, map[types.UID]T{}
	}
	w.objects[object.GetUID()] = object
}

// Newest returns the cached object, or a later version of it that was written.
func (w *Written[T]) Newest(cached T) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if written, found := w.objects[cached.GetUID()]; found && objectmeta.Older(cached, written.GetResourceVersion()) {
		w.ahead[cached.GetUID()] = written
		return written
	}
	return cached
}

// Sweep forgets what the cache has caught up with or lost. Call it after Newest for every cached object.
func (w *Written[T]) Sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.objects, w.ahead = w.ahead, map[types.UID]T{}
}
