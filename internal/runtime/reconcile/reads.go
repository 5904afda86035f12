package reconcile

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Reads remembers what each reconcile has read, for dependencies that no index of
// the spec can tell. The zero value is ready to use.
type Reads[Reader, Key comparable] struct {
	mu      sync.Mutex
	keys    map[Reader][]Key
	readers map[Key]sets.Set[Reader]
}

// Forget drops what a reader has read. Call it at the start of a reconcile.
func (r *Reads[Reader, Key]) Forget(reader Reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.keys[reader] {
		if r.readers[key].Delete(reader).Len() == 0 {
			delete(r.readers, key)
		}
	}
	delete(r.keys, reader)
}

// Note records a read. Call it before the read, so that no change falls between the two.
func (r *Reads[Reader, Key]) Note(reader Reader, key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil {
		r.keys, r.readers = map[Reader][]Key{}, map[Key]sets.Set[Reader]{}
	}
	if r.readers[key] == nil {
		r.readers[key] = sets.New[Reader]()
	}
	r.readers[key].Insert(reader)
	r.keys[reader] = append(r.keys[reader], key)
}

// Readers returns the keys to reconcile again when that has changed.
func (r *Reads[Reader, Key]) Readers(key Key) []Reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.readers[key].UnsortedList()
}
