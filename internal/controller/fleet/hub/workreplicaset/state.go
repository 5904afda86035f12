package workreplicaset

import (
	"time"

	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// maxCacheLag is how long a write that the cache lacks is taken to hold, before the API server is asked.
const maxCacheLag = 10 * time.Second

// setState is what the controller remembers of a set between passes.
type setState struct {
	// works and record have the controller's writes until the cache shows them. A plan from the cache alone could
	// take a cluster for not started, a deleted copy for ready, or a halt for not recorded.
	works  kube.Written[*workv1.ManifestWork]
	record kube.Written[*berthv1.RolloutRecord]
	// unconfirmed has the works and the record for which the cache must be compared with the API server.
	unconfirmed kube.Unconfirmed
	transitions transitionTracker
}

func newSetState() *setState {
	state := &setState{}
	state.works.Timeout = maxCacheLag
	state.record.Timeout = maxCacheLag
	return state
}

// overlay lays the controller's writes over the cached works, and over the cached record, which may be nil.
// It returns kube.ErrStale if the cache has lacked one of them for too long.
func (s *setState) overlay(
	cachedWorks []*workv1.ManifestWork, cachedRecord *berthv1.RolloutRecord,
) ([]*workv1.ManifestWork, *berthv1.RolloutRecord, error) {
	works := s.works.Overlay(cachedWorks)
	record := s.overlayRecord(cachedRecord)
	if s.works.Expire(&s.unconfirmed) || s.record.Expire(&s.unconfirmed) {
		return nil, nil, kube.ErrStale
	}
	return works, record, nil
}

func (s *setState) overlayRecord(cached *berthv1.RolloutRecord) *berthv1.RolloutRecord {
	var records []*berthv1.RolloutRecord
	if cached != nil {
		records = append(records, cached)
	}
	// There are two if the record was deleted and made again.
	var newest *berthv1.RolloutRecord
	for _, record := range s.record.Overlay(records) {
		if newest == nil || objectmeta.Newer(record, newest.ResourceVersion) {
			newest = record
		}
	}
	return newest
}

// requeueAtExpiry asks for a pass when the writes expire. If an object was deleted before a pass saw it in the cache, no event says so.
func (s *setState) requeueAtExpiry(requeueAfter func(time.Duration)) {
	requeueAfter(s.works.ExpiresIn())
	requeueAfter(s.record.ExpiresIn())
}
