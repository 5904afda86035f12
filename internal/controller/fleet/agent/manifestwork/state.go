package manifestwork

import (
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applier"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
)

// workState is what is known of one work between passes. It is lost when the connection to the hub ends.
// Only the worker that has the work uses it, except for uid and status, which the status controller reads.
type workState struct {
	uid types.UID
	// generation is that of the spec to which results belong.
	generation int64
	// results are in the order of the spec. One is nil until its manifest has been tried.
	results []*workstatus.Result
	// unreported has the ordinals of the Jobs and Pods whose end the hub did not know of when they were last applied.
	unreported sets.Set[int]
	repairs    applier.Repairs
	// record is nil if it has to be read.
	record *workv1.AppliedManifestWork
	// status is the latest that was computed. Its value is never edited.
	status atomic.Pointer[workv1.ManifestWorkStatus]
}

// setSpec drops the results of an earlier spec.
func (s *workState) setSpec(generation int64, manifests []*workload.Manifest) {
	if s.generation == generation && len(s.results) == len(manifests) {
		return
	}
	s.generation = generation
	s.results = make([]*workstatus.Result, len(manifests))
	s.unreported = sets.New[int]()
	s.repairs.Retain(manifests)
}

// workStates is safe for concurrent use, and its zero value is ready.
type workStates struct {
	mu     sync.Mutex
	byName map[string]*workState
}

// find returns nil if the work has no state. That of an earlier work of the same name does not count.
func (s *workStates) find(work *workv1.ManifestWork) *workState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.byName[work.Name]; state != nil && state.uid == work.UID {
		return state
	}
	return nil
}

// ensure returns the work's state. A new one starts from the status that the hub has.
func (s *workStates) ensure(work *workv1.ManifestWork) *workState {
	if state := s.find(work); state != nil {
		return state
	}
	state := &workState{uid: work.UID, repairs: applier.Repairs{}}
	state.status.Store(work.Status.DeepCopy())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]*workState{}
	}
	s.byName[work.Name] = state
	return state
}

func (s *workStates) delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName, name)
}
