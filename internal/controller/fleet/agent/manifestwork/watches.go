package manifestwork

import (
	"time"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/informer"
)

// repairDebounce gathers a burst of changes on the member into one pass.
const repairDebounce = 100 * time.Millisecond

// watch has the work enqueued when one of those objects changes on the member, and for no others.
func (r *reconciler) watch(work string, refs []workload.Ref) {
	watched := make([]informer.Ref, len(refs))
	for i, ref := range refs {
		watched[i] = informerRef(ref)
	}
	r.informers.Watch(work, watched)
}

func informerRef(ref workload.Ref) informer.Ref {
	return informer.Ref{Collection: informer.Collection{Resource: workload.ResourceOf(ref), Namespace: ref.Namespace}, Name: ref.Name}
}
