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

// maxTypos is how many characters of an annotation's key may be wrong for it to be recognised as a typo.
const maxTypos = 3

// Plan is what to do now for one set, and how that set stands.
type Plan struct {
	// Record, unless it is nil, must be stored before any write is made.
	Record *berthv1.RolloutRecordSpec
	Writes []Write
	// ReportRequests names the clusters to ask for a fresh SiteReport.
	ReportRequests []string
	// Again is when time alone will change the plan, if ever.
	Again time.Time

	// Targets are the chosen clusters, and Removals the others that still have a work. Both are in order of name.
	Targets  []*Target
	Removals []*Removal
	// Mistake is a fault in the set, which stops deliveries and moves.
	Mistake error
	// Halted says why the template reaches no further cluster.
	Halted string

	shares []*share
	doubt  string
}

// Write changes one work.
type Write struct {
	// Old is nil for a work that is to be created.
	Old, New *workv1.ManifestWork
	// Delivers is set if New has a whole new spec, and not only other marks.
	Delivers bool
	// Deletes is set if the work is deleted once it is as New says.
	Deletes bool
}

// Retires reports whether the plan begins to take a copy's traffic away, or deletes one. Only then does Upcoming matter.
func (p Plan) Retires() bool {
	return slices.ContainsFunc(p.Removals, func(r *Removal) bool {
		begins := r.Phase == protocol.WithdrawingTraffic && !protocol.IsReplaced(r.Work)
		return r.Work.DeletionTimestamp == nil && (r.Goes || begins)
	})
}

// planner is the working state of one call to Next.
type planner struct {
	*Snapshot
	Plan

	// template is nil if it has a mistake, and lastGood if there is none.
	template, lastGood *worktemplate.Template
	record             *berthv1.RolloutRecordSpec
	// orderMistake is set if it is not known whether the set stops first.
	orderMistake error
	// works has the one that counts for each cluster.
	works map[string]*workv1.ManifestWork
	// replacedSince is since when some chosen cluster has been ready without a break.
	replacedSince time.Time
}

// Next plans one pass.
func Next(s *Snapshot) Plan {
	p := &planner{Snapshot: s, works: map[string]*workv1.ManifestWork{}, orderMistake: checkMoveOrder(s.Set.Annotations)}
	if s.Set.DeletionTimestamp != nil {
		for _, work := range s.Works {
			p.withdraw(work)
		}
		return p.Plan
	}
	p.record = cmp.Or(s.Record, &berthv1.RolloutRecordSpec{}).DeepCopy()
	p.readTemplates()
	p.pickWorks()
	p.findTargets()
	p.findRemovals()
	p.followConfirmation()
	p.followHalts()
	p.rememberGoodTemplate()
	p.planRemovals(p.planDeliveries())
	// A set that may need a person needs a record, against which their first request is seen to be new.
	isFirst := s.Record == nil && (p.Halted != "" || slices.ContainsFunc(p.Removals, func(r *Removal) bool { return !r.Goes }))
	if isFirst || !equality.Semantic.DeepEqual(p.record, cmp.Or(s.Record, &berthv1.RolloutRecordSpec{})) {
		p.Plan.Record = p.record
	}
	return p.Plan
}

func (p *planner) readTemplates() {
	p.template, p.Mistake = worktemplate.Parse(&p.Set.Spec.ManifestWorkTemplate, protocol.DeletesData(p.Set))
	p.Mistake = cmp.Or(p.Mistake, p.orderMistake)
}

func checkMoveOrder(annotations map[string]string) error {
	// A misspelt key must not fall back to the order in which the work runs twice.
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key != api.MoveOrderAnnotation && levenshtein.ComputeDistance(strings.ToLower(key), api.MoveOrderAnnotation) <= maxTypos {
			return fmt.Errorf("the annotation %s is unknown: did you mean %s?", key, api.MoveOrderAnnotation)
		}
	}
	order := annotations[api.MoveOrderAnnotation]
	if order == "" || order == api.StartFirst || order == api.StopFirst {
		return nil
	}
	return fmt.Errorf("the annotation %s is %.40q: give %s or %s", api.MoveOrderAnnotation, order, api.StartFirst, api.StopFirst)
}

// pickWorks keeps the oldest of a cluster that has several, as another hub may have left them.
func (p *planner) pickWorks() {
	for _, work := range slices.SortedFunc(slices.Values(p.Works), objectmeta.OlderFirst) {
		if first := p.works[work.Namespace]; first == nil {
			p.works[work.Namespace] = work
		} else if first.DeletionTimestamp == nil {
			p.withdraw(work)
		} else if work.DeletionTimestamp == nil {
			p.works[work.Namespace] = work
		}
	}
}

func (p *planner) isHeard(cluster string) bool {
	return p.Clusters[cluster] != nil && protocol.IsHeard(p.Clusters[cluster])
}

// wakeAt keeps the earliest time. The zero time changes nothing.
func (p *planner) wakeAt(at time.Time) {
	if !at.IsZero() && (p.Again.IsZero() || at.Before(p.Again)) {
		p.Again = at
	}
}

// isNewRequest reports whether the annotation has a value that has not been acted on, and notes it as handled.
// One that a set already has when it gets its record has come from Git, or from another hub, and asks for nothing.
func (p *planner) isNewRequest(annotation string, handled *string) bool {
	value := p.Set.Annotations[annotation]
	if value == "" || value == *handled {
		return false
	}
	*handled = value
	return p.Snapshot.Record != nil
}
