package workplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/api/equality"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// maxTypoDistance is how many characters of an annotation's key may be wrong for it to be recognised as a typo.
const maxTypoDistance = 3

// Plan is what to do now for one set, and how that set stands.
type Plan struct {
	// Record, unless it is nil, must be stored before any write is made.
	Record *berthv1.RolloutRecordSpec
	Writes []Write
	// ReportRequests names the clusters to ask for a fresh SiteReport.
	ReportRequests []string
	// RequeueAt is when time alone will change the plan. It is zero if it never will.
	RequeueAt time.Time

	// Targets are the chosen clusters, and Removals the others that still have a work. Both are in order of name.
	Targets  []*Target
	Removals []*Removal
	// SpecError is the first error in the set's spec or annotations. It stops all deliveries and moves.
	SpecError error
	// HaltMessage says why the template reaches no further cluster. It is empty unless the rollout is halted.
	HaltMessage string

	rollouts []*placementRollout
	// pendingMessage names the first Placement whose decision is pending. It is empty if there is none.
	pendingMessage string
}

// Write changes one work.
type Write struct {
	// Old is nil for a work that is to be created.
	Old, New *workv1.ManifestWork
	// Delivers is set if New has a whole new spec, and not only other labels and annotations.
	Delivers bool
	// Deletes is set if the work is to be deleted once it is as New says.
	Deletes bool
}

// RemovesCopy reports whether the plan begins to take a copy's traffic away, or deletes one. Only then does Upcoming matter.
func (p Plan) RemovesCopy() bool {
	return slices.ContainsFunc(p.Removals, func(r *Removal) bool {
		beginsWithdrawal := r.Phase == protocol.WithdrawingTraffic && !protocol.IsReplaced(r.Work)
		return r.Work.DeletionTimestamp == nil && (r.Deletes || beginsWithdrawal)
	})
}

// planner is the working state of one call to Next. It reads the snapshot, and fills in the plan.
type planner struct {
	snapshot *Snapshot
	plan     Plan

	// template is nil if it cannot be parsed.
	template *worktemplate.Template
	// lastGood is parsed on demand by lastGoodTemplate.
	lastGood *worktemplate.Template
	// record is a copy of the stored record, which the planner edits.
	record *berthv1.RolloutRecordSpec
	// moveOrderErr is set if it is not known whether the set stops first.
	moveOrderErr error
	// works has each cluster's work.
	works map[string]*workv1.ManifestWork
	// replacedSince is since when some chosen cluster has been ready without a break.
	replacedSince time.Time
}

// Next plans one pass.
func Next(snapshot *Snapshot) Plan {
	p := &planner{
		snapshot:     snapshot,
		works:        map[string]*workv1.ManifestWork{},
		moveOrderErr: checkMoveOrder(snapshot.Set.Annotations),
	}
	if snapshot.Set.DeletionTimestamp != nil {
		for _, work := range snapshot.Works {
			p.deleteWork(work)
		}
		return p.plan
	}
	stored := cmp.Or(snapshot.Record, &berthv1.RolloutRecordSpec{})
	p.record = stored.DeepCopy()

	p.parseTemplate()
	p.pickWorks()
	p.findTargets()
	p.findRemovals()
	p.recordConfirmation()
	p.updateHalts()
	p.recordGoodTemplate()
	awaitsStop := p.planDeliveries()
	p.planRemovals(awaitsStop)

	if p.needsFirstRecord() || !equality.Semantic.DeepEqual(p.record, stored) {
		p.plan.Record = p.record
	}
	return p.plan
}

// needsFirstRecord reports whether a set with no record may wait for a person. Only a record shows their first request to be new.
func (p *planner) needsFirstRecord() bool {
	if p.snapshot.Record != nil {
		return false
	}
	return p.isHalted() || slices.ContainsFunc(p.plan.Removals, func(r *Removal) bool { return !r.Deletes })
}

func (p *planner) parseTemplate() {
	template, err := worktemplate.Parse(&p.snapshot.Set.Spec.ManifestWorkTemplate, p.snapshot.Secrets, p.deletesData())
	p.template = template
	p.noteSpecError(err)
	p.noteSpecError(p.moveOrderErr)
}

// noteSpecError keeps the first error that is not nil.
func (p *planner) noteSpecError(err error) {
	if p.plan.SpecError == nil {
		p.plan.SpecError = err
	}
}

func checkMoveOrder(annotations map[string]string) error {
	// A misspelt key must not fall back to the order in which the work runs twice.
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key != api.MoveOrderAnnotation && levenshtein.ComputeDistance(strings.ToLower(key), api.MoveOrderAnnotation) <= maxTypoDistance {
			return fmt.Errorf("the annotation %s is unknown: did you mean %s?", key, api.MoveOrderAnnotation)
		}
	}
	order := annotations[api.MoveOrderAnnotation]
	if order == "" || order == api.StartFirst || order == api.StopFirst {
		return nil
	}
	return fmt.Errorf("the annotation %s is %.40q: give %s or %s", api.MoveOrderAnnotation, order, api.StartFirst, api.StopFirst)
}

// pickWorks finds each cluster's work. If another hub has left a cluster several, it picks the oldest that is not being deleted.
func (p *planner) pickWorks() {
	for _, work := range slices.SortedFunc(slices.Values(p.snapshot.Works), objectmeta.OlderFirst) {
		older := p.works[work.Namespace]
		switch {
		case older == nil:
			p.works[work.Namespace] = work
		case older.DeletionTimestamp == nil:
			p.deleteWork(work)
		case work.DeletionTimestamp == nil:
			p.works[work.Namespace] = work
		}
	}
}

func (p *planner) stopsFirst() bool { return protocol.StopsFirst(p.snapshot.Set) }

func (p *planner) deletesData() bool { return protocol.DeletesData(p.snapshot.Set) }

func (p *planner) isHalted() bool { return p.plan.HaltMessage != "" }

// isReachable reports whether the status of the cluster's works is current, and its agent acts on what the hub writes.
func (p *planner) isReachable(name string) bool {
	cluster := p.snapshot.Clusters[name]
	return cluster != nil && protocol.IsReachable(cluster)
}

// requeueAt keeps the earliest time. The zero time changes nothing.
func (p *planner) requeueAt(at time.Time) {
	if !at.IsZero() && (p.plan.RequeueAt.IsZero() || at.Before(p.plan.RequeueAt)) {
		p.plan.RequeueAt = at
	}
}

// takeRequest reports whether the annotation has a value that has not been acted on, and records it as handled.
// A value that a set already has when it gets its record has come from Git, or from another hub, and asks for nothing.
func (p *planner) takeRequest(annotation string, lastHandled *string) bool {
	value := p.snapshot.Set.Annotations[annotation]
	if value == "" || value == *lastHandled {
		return false
	}
	*lastHandled = value
	return p.snapshot.Record != nil
}
