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
	// immediateRepairs is how many repairs in a row make a fight. Each of those is made at once.
	immediateRepairs = 5
	// repairWindow is the time after which a repair is no longer in a row with the last.
	repairWindow = 10 * time.Minute
	initialDelay = time.Second
	maxDelay     = 5 * time.Minute
	// minQuietPeriod is how long an object must be left alone for its fight to be over.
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

// DriftBackoff follows the repairs of one object. The zero value has seen none.
type DriftBackoff struct {
	repairs    int
	lastRepair time.Time
	// period is how long the other writer takes to come back.
	period time.Duration
	drift  Drift
}

// IsActive reports whether the object has been repaired too often, and not been left alone since.
func (f DriftBackoff) IsActive() bool { return f.repairs >= immediateRepairs }

// Repaired returns the fight after one more repair.
func (f DriftBackoff) Repaired(now time.Time, drift Drift) DriftBackoff {
	since := now.Sub(f.lastRepair)
	if since > repairWindow && !f.IsActive() {
		return DriftBackoff{repairs: 1, lastRepair: now, drift: drift}
	}
	// A repair that had to wait does not show how soon the other writer came.
	if !f.IsActive() || since > f.delay()+initialDelay {
		f.period = since
	}
	f.repairs, f.lastRepair, f.drift = f.repairs+1, now, drift
	return f
}

// Intact returns the fight after the object was found to need no repair.
func (f DriftBackoff) Intact(now time.Time) DriftBackoff {
	if f.IsActive() && !now.Before(f.end()) {
		return DriftBackoff{}
	}
	return f
}

// Delays reports whether the repair of this drift has to wait. A fight over fields does not keep a deleted object away.
func (f DriftBackoff) Delays(now time.Time, drift Drift) bool {
	return f.IsActive() && drift.Exists() && now.Before(f.lastRepair.Add(f.delay())) && (f.drift.Deleted || !drift.Deleted)
}

// NextCheck returns how soon a repair is allowed again, or the fight may be over.
func (f DriftBackoff) NextCheck(now time.Time) time.Duration {
	toRepair, toEnd := f.lastRepair.Add(f.delay()).Sub(now), f.end().Sub(now)
	if toRepair > 0 && toEnd > 0 {
		return min(toRepair, toEnd)
	}
	return max(toRepair, toEnd, initialDelay)
}

func (f DriftBackoff) delay() time.Duration {
	const enoughDoublings = 16
	return min(initialDelay<<min(max(f.repairs-immediateRepairs, 0), enoughDoublings), maxDelay)
}

func (f DriftBackoff) end() time.Time { return f.lastRepair.Add(max(minQuietPeriod, 2*f.period)) }

// String names the other writer and the fix. It has no counts or times, since each new message is a write to the hub.
func (f DriftBackoff) String() string {
	if f.drift.Deleted {
		return "another writer keeps deleting it, so the agent creates it less and less often: stop that writer, or drop the manifest"
	}
	deed := "another writer keeps removing"
	if len(f.drift.Managers) > 0 {
		deed = strings.Join(f.drift.Managers, " and ") + " keeps changing"
	}
	return fmt.Sprintf("%s %s, so the agent repairs it less and less often: stop that writer, take the field out of the manifest, "+
		"or name it in ignoreFields of the strategy ServerSideApply", deed, humanize.List(f.drift.Fields))
}
