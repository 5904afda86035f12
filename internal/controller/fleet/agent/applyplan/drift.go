package applyplan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth.dev/berth/internal/runtime/humanize"
)

const (
	// immediateRepairs is how many repairs in a row are made at once. The backoff is active from the last of them.
	immediateRepairs = 5
	// repairWindow is the time after which a repair is no longer in a row with the last.
	repairWindow = 10 * time.Minute
	initialDelay = time.Second
	maxDelay     = 5 * time.Minute
	// minQuietPeriod is how long an object must be left alone for its backoff to end.
	minQuietPeriod = 30 * time.Second
)

// Drift is what others have done to an object. The zero value says that they have done nothing that a work would undo.
type Drift struct {
	Deleted bool
	Fields  []string
	// Managers is empty if they have only removed something, since Kubernetes does not record who does that.
	Managers []string
}

// Exists reports whether there is something to repair.
func (d Drift) Exists() bool { return d.Deleted || len(d.Fields) > 0 }

// DriftBetween compares an object's managedFields as they were found with those after a write of an unchanged manifest.
// A change by another manager takes a field from the work, so the drift is what the write got back, or removed.
func DriftBetween(found, repaired []metav1.ManagedFieldsEntry, own Managers) Drift {
	ownBefore, _ := own.split(found)
	ownAfter, othersAfter := own.split(repaired)
	undone := ownAfter.Difference(ownBefore)
	var drift Drift
	for _, entry := range found {
		lost := fieldsOf(entry).Difference(othersAfter)
		if !own.has(entry.Manager) && entry.Subresource != "status" && !lost.Empty() {
			undone = undone.Union(lost)
			drift.Managers = append(drift.Managers, entry.Manager)
		}
	}
	undone.Leaves().Iterate(func(path fieldpath.Path) { drift.Fields = append(drift.Fields, path.String()) })
	slices.Sort(drift.Managers)
	drift.Managers = slices.Compact(drift.Managers)
	return drift
}

// DriftBackoff slows down the repairs of an object that another writer keeps changing. The zero value has seen no repair.
type DriftBackoff struct {
	repairs    int
	lastRepair time.Time
	// period is how long the other writer takes to come back.
	period time.Duration
	drift  Drift
}

// IsActive reports whether the object has been repaired too often, and not been left alone since.
func (b DriftBackoff) IsActive() bool { return b.repairs >= immediateRepairs }

// Repaired returns the backoff after one more repair.
func (b DriftBackoff) Repaired(now time.Time, drift Drift) DriftBackoff {
	since := now.Sub(b.lastRepair)
	if since > repairWindow && !b.IsActive() {
		return DriftBackoff{repairs: 1, lastRepair: now, drift: drift}
	}
	// A repair that had to wait does not show how soon the other writer came.
	if !b.IsActive() || since > b.delay()+initialDelay {
		b.period = since
	}
	b.repairs++
	b.lastRepair = now
	b.drift = drift
	return b
}

// Intact returns the backoff after the object was found to need no repair.
func (b DriftBackoff) Intact(now time.Time) DriftBackoff {
	if b.IsActive() && !now.Before(b.end()) {
		return DriftBackoff{}
	}
	return b
}

// Delays reports whether the repair of this drift has to wait.
// A backoff that is about fields does not delay the creation of a deleted object.
func (b DriftBackoff) Delays(now time.Time, drift Drift) bool {
	if !b.IsActive() || !drift.Exists() || drift.Deleted && !b.drift.Deleted {
		return false
	}
	return now.Before(b.lastRepair.Add(b.delay()))
}

// SkipsWrite reports whether the manifest is not to be sent now. Until the backoff ends, an intact object is not written either:
// that write would undo a change made since the object was read, at once and without counting as a repair.
func (b DriftBackoff) SkipsWrite(now time.Time, drift Drift) bool {
	if drift.Exists() {
		return b.Delays(now, drift)
	}
	return b.Intact(now).IsActive()
}

// NextCheck returns how soon a repair is allowed again, or the backoff may end.
func (b DriftBackoff) NextCheck(now time.Time) time.Duration {
	toRepair := b.lastRepair.Add(b.delay()).Sub(now)
	toEnd := b.end().Sub(now)
	if toRepair > 0 && toEnd > 0 {
		return min(toRepair, toEnd)
	}
	return max(toRepair, toEnd, initialDelay)
}

func (b DriftBackoff) delay() time.Duration {
	const enoughDoublings = 16
	doublings := min(max(b.repairs-immediateRepairs, 0), enoughDoublings)
	return min(initialDelay<<doublings, maxDelay)
}

func (b DriftBackoff) end() time.Time { return b.lastRepair.Add(max(minQuietPeriod, 2*b.period)) }

// String names the other writer and the fix. It has no counts or times, since each new message is a write to the hub.
func (b DriftBackoff) String() string {
	if b.drift.Deleted {
		return "another writer keeps deleting it, so the agent creates it less and less often: stop that writer, or drop the manifest"
	}
	activity := "another writer keeps removing"
	if len(b.drift.Managers) > 0 {
		activity = strings.Join(b.drift.Managers, " and ") + " keeps changing"
	}
	return fmt.Sprintf("%s %s, so the agent repairs it less and less often: stop that writer, take the field out of the manifest, "+
		"or name it in ignoreFields of the strategy ServerSideApply", activity, humanize.List(b.drift.Fields))
}
