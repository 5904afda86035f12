package workreplicaset

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// cacheLagLimit is how long a new object that the cache lacks is taken to exist.
const cacheLagLimit = 10 * time.Second

// memory is what is kept of a set between passes. Its writes are laid over the cache, which would otherwise
// show a cluster as not started, a deleted copy as ready, or a halt as not recorded.
type memory struct {
	mu      sync.Mutex
	works   map[types.UID]*workv1.ManifestWork
	deleted map[types.UID]metav1.Time
	record  *berthv1.RolloutRecord
	at      time.Time
	// unconfirmed has the works and the record whose writes have failed, and may have been stored.
	unconfirmed kube.Unconfirmed
	// turns has when each cluster's work last turned ready or unready, by the hub's clock.
	turns map[string]turn
}

type turn struct {
	start   string
	isReady bool
	at      time.Time
}

func newMemory(set types.NamespacedName) *memory {
	m := &memory{works: map[types.UID]*workv1.ManifestWork{}, deleted: map[types.UID]metav1.Time{}}
	// An imported set may reach the cache before its record does.
	m.unconfirmed.Add(&berthv1.RolloutRecord{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}})
	return m
}

// since goes by the member's clock only for a turn that this process has not seen.
func (m *memory) since(works []*workv1.ManifestWork, now time.Time) map[string]time.Time {
	since, turns := make(map[string]time.Time, len(works)), make(map[string]turn, len(works))
	for _, work := range works {
		progress := workplan.ProgressOf(work)
		present := turn{work.Annotations[workplan.StartAnnotation], progress.State == rollout.Ready, now}
		switch last, known := m.turns[work.Namespace]; {
		case known && last.start == present.start && last.isReady == present.isReady:
			present.at = last.at
		case !known && progress.Since.Before(now):
			present.at = progress.Since
		}
		since[work.Namespace], turns[work.Namespace] = present.at, present
	}
	m.turns = turns
	return since
}

func (m *memory) remember(work *workv1.ManifestWork) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.works[work.UID], m.at = work, time.Now()
}

func (m *memory) rememberDeletion(work *workv1.ManifestWork) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.works, work.UID)
	m.deleted[work.UID] = metav1.Now()
}

func (m *memory) rememberRecord(record *berthv1.RolloutRecord) {
	m.record, m.at = record, time.Now()
}

// recheckAfter shortens the time to the next pass while a write is remembered. Zero stands for no pass.
// If the object went before a pass saw it in the cache, no event comes when it is forgotten.
func (m *memory) recheckAfter(again time.Duration) time.Duration {
	if len(m.works) == 0 && m.record == nil {
		return again
	}
	return min(cmp.Or(again, cacheLagLimit), cacheLagLimit)
}

func (m *memory) newestWorks(cached []*workv1.ManifestWork) []*workv1.ManifestWork {
	listed, deleted := map[types.UID]bool{}, map[types.UID]metav1.Time{}
	for i, work := range cached {
		listed[work.UID] = true
		if written := m.works[work.UID]; written != nil && objectmeta.Older(work, written.ResourceVersion) {
			cached[i] = written
		} else {
			delete(m.works, work.UID)
		}
		if at, wasDeleted := m.deleted[work.UID]; wasDeleted && cached[i].DeletionTimestamp == nil {
			cached[i] = cached[i].DeepCopy()
			cached[i].DeletionTimestamp, deleted[work.UID] = &at, at
		}
	}
	m.deleted = deleted
	// Only a work that was just created can be missing because the cache lags.
	maps.DeleteFunc(m.works, func(uid types.UID, _ *workv1.ManifestWork) bool {
		return !listed[uid] && time.Since(m.at) >= cacheLagLimit
	})
	unlisted := slices.DeleteFunc(slices.Collect(maps.Values(m.works)), func(work *workv1.ManifestWork) bool { return listed[work.UID] })
	return append(cached, unlisted...)
}

func (m *memory) newestRecord(cached *berthv1.RolloutRecord) *berthv1.RolloutRecord {
	switch {
	case m.record == nil:
	case cached == nil && time.Since(m.at) < cacheLagLimit, cached != nil && objectmeta.Older(cached, m.record.ResourceVersion):
		return m.record
	}
	m.record = nil
	return cached
}
