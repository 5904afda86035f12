package workreplicaset

import (
	"time"

	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
)

// transitionTracker notes by the hub's clock when each of a set's works last got a template, or turned ready or unready.
// The times in a work's status are by the member's clock, which may be wrong. The zero value is ready to use.
type transitionTracker struct {
	byCluster map[string]transition
}

type transition struct {
	// rolloutStart changes with each template that the work gets.
	rolloutStart string
	isReady      bool
	at           time.Time
}

// update takes the present works, and returns the time of the last transition for each of their clusters.
func (t *transitionTracker) update(works []*workv1.ManifestWork, now time.Time) map[string]time.Time {
	times := make(map[string]time.Time, len(works))
	byCluster := make(map[string]transition, len(works))
	for _, work := range works {
		progress := workplan.ProgressOf(work)
		current := transition{
			rolloutStart: work.Annotations[workplan.StartAnnotation],
			isReady:      progress.State == rollout.Ready,
			at:           now,
		}
		last, known := t.byCluster[work.Namespace]
		switch {
		case known && last.rolloutStart == current.rolloutStart && last.isReady == current.isReady:
			current.at = last.at
		case !known && progress.Since.Before(now):
			// This process did not see the transition, so it has only the member's time.
			current.at = progress.Since
		}
		times[work.Namespace] = current.at
		byCluster[work.Namespace] = current
	}
	t.byCluster = byCluster
	return times
}
