package workreplicaset

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// maxCacheLag is how long a new object that the cache lacks is taken to exist.
const maxCacheLag = 10 * time.Second

// recentWrites has the controller's writes for one set until the cache shows them. A plan from the cache alone could
// take a cluster for not started, a deleted copy for ready, or a halt for not recorded.
type recentWrites struct {
	// mu is for the writes of one pass, which run in parallel. Nothing else runs beside them.
	mu        sync.Mutex
	works     map[types.UID]*workv1.ManifestWork
	deletedAt map[types.UID]metav1.Time
	record    *berthv1.RolloutRecord
	lastWrite time.Time
}

func newRecentWrites() *recentWrites {
	return &recentWrites{works: map[types.UID]*workv1.ManifestWork{}, deletedAt: map[types.UID]metav1.Time{}}
}

func (w *recentWrites) addWork(work *workv1.ManifestWork, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.works[work.UID] = work
	w.lastWrite = now
}

func (w *recentWrites) addDeletion(work *workv1.ManifestWork, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.works, work.UID)
	w.deletedAt[work.UID] = metav1.NewTime(now)
}

func (w *recentWrites) addRecord(record *berthv1.RolloutRecord, now time.Time) {
	w.record = record
	w.lastWrite = now
}

// recheckAfter returns when the remembered writes expire, or zero if there are none.
// If an object was deleted before a pass saw it in the cache, no event comes to say so.
func (w *recentWrites) recheckAfter() time.Duration {
	if len(w.works) == 0 && w.record == nil {
		return 0
	}
	return maxCacheLag
}

// overlayWorks returns the cached works with the writes that the cache lacks, and forgets the writes that it has.
func (w *recentWrites) overlayWorks(cached []*workv1.ManifestWork, now time.Time) []*workv1.ManifestWork {
	works := make([]*workv1.ManifestWork, 0, len(cached))
	inCache := sets.New[types.UID]()
	stillDeleted := map[types.UID]metav1.Time{}
	for _, work := range cached {
		inCache.Insert(work.UID)
		if written := w.works[work.UID]; written != nil && objectmeta.Older(work, written.ResourceVersion) {
			work = written
		} else {
			delete(w.works, work.UID)
		}
		if at, wasDeleted := w.deletedAt[work.UID]; wasDeleted && work.DeletionTimestamp == nil {
			work = work.DeepCopy()
			work.DeletionTimestamp = &at
			stillDeleted[work.UID] = at
		}
		works = append(works, work)
	}
	w.deletedAt = stillDeleted

	for uid, written := range w.works {
		if inCache.Has(uid) {
			continue
		}
		if w.cacheMayLag(now) {
			works = append(works, written)
		} else {
			// Someone has deleted it since.
			delete(w.works, uid)
		}
	}
	return works
}

// overlayRecord returns the written record while the cache lacks it, and else the cached one, which may be nil.
func (w *recentWrites) overlayRecord(cached *berthv1.RolloutRecord, now time.Time) *berthv1.RolloutRecord {
	if w.record == nil {
		return cached
	}
	lacksCreation := cached == nil && w.cacheMayLag(now)
	lacksUpdate := cached != nil && objectmeta.Older(cached, w.record.ResourceVersion)
	if lacksCreation || lacksUpdate {
		return w.record
	}
	w.record = nil
	return cached
}

func (w *recentWrites) cacheMayLag(now time.Time) bool { return now.Sub(w.lastWrite) < maxCacheLag }
