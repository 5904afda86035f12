package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// updateExpectations takes a failure as a halt, and a confirmation as being about the works that are not chosen then.
func (sim *simulation) updateExpectations(s *workplan.Snapshot) {
	confirmation := sim.set.Annotations[api.ConfirmRemovalAnnotation]
	isDeciding := slices.ContainsFunc(s.Decisions, func(d workplan.Decision) bool { return d.Pending == workplan.PlacementDeciding })
	isNew := confirmation != sim.lastConfirmation && !isDeciding
	if isNew {
		sim.lastConfirmation = confirmation
	}
	for _, work := range s.Works {
		if s.Chosen().Has(work.Namespace) {
			sim.confirmed.Delete(work.UID)
		} else if isNew {
			sim.confirmed.Insert(work.UID)
		}
		hasSaidSo := meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkDegraded) &&
			work.Status.Conditions[0].ObservedGeneration == work.Generation
		sim.isHalted = sim.isHalted || hasSaidSo && sim.isFailing(work)
	}
}

// isFailing reports whether the work has the present template, which is bad, and nobody has excused that.
func (sim *simulation) isFailing(work *workv1.ManifestWork) bool {
	return work != nil && work.DeletionTimestamp == nil && versionOf(work) == sim.version && sim.bad[sim.version] && !sim.isResumed
}

func (sim *simulation) checkDelivery(m *member, work *workv1.ManifestWork) {
	isNew := m.work == nil || versionOf(m.work) != versionOf(work)
	// Each Placement has a canary of its own.
	isCanary := func(other *member) bool {
		return other != m && other.placement == m.placement && sim.isFailing(other.work)
	}
	if isNew && versionOf(work) == sim.version && (sim.isHalted || slices.ContainsFunc(sim.members, isCanary)) {
		sim.Fatalf("the halted template has reached %s", m.cluster.Name)
	}
	if isNew && sim.isHalted {
		sim.seen.Insert("last good template")
		if sim.bad[versionOf(work)] {
			sim.Fatalf("%s has got the bad version %d during a halt", m.cluster.Name, versionOf(work))
		}
	}
	if m.work != nil || !protocol.StopsFirst(sim.set) {
		return
	}
	for _, other := range sim.members {
		if other.work != nil && !other.isDecided() && !sim.confirmed.Has(other.work.UID) {
			sim.Fatalf("it starts on %s before it has stopped on %s", m.cluster.Name, other.cluster.Name)
		}
	}
}

// checkWorkDeletion runs when the hub deletes a work, since that cannot be taken back.
func (sim *simulation) checkWorkDeletion(m *member) {
	p := m.placement
	if sim.confirmed.Has(m.work.UID) || p.wantsNone() {
		sim.seen.Insert("asked removal")
		return
	}
	sim.isHalted = sim.isHalted || sim.isFailing(m.work)
	replaces := func(other *member) bool {
		return other != m && other.placement == p && other.serves() && other.work.DeletionTimestamp == nil
	}
	name := m.cluster.Name
	switch {
	case !protocol.IsAvailable(m.cluster):
		sim.Fatalf("%s loses its work while it is away", name)
	case p.isReferenced() && p.choose("").Has(name):
		sim.Fatalf("%s loses its work, although the Placement chooses it again", name)
	case !m.serves():
	case protocol.StopsFirst(sim.set) && p.isReferenced() && len(p.decided) > 0:
	case !slices.ContainsFunc(sim.members, replaces):
		sim.Fatalf("the last ready copy goes from %s", name)
	case sim.now.Sub(m.lastAnswered) < ttl:
		sim.Fatalf("the copy on %s goes %s after DNS has answered with it", name, sim.now.Sub(m.lastAnswered))
	}
}

// checkDeletion covers all that would go with the object.
func (m *member) checkDeletion(deleted id) {
	for inner, o := range m.objects {
		if inner != deleted && !removal.Contains(deleted, inner) || o.isDeleting {
			continue
		}
		if inner == orphan {
			m.sim.Fatalf("deleting %s on %s takes an orphan with it", deleted.Name, m.cluster.Name)
		}
		for _, work := range []*workv1.ManifestWork{m.work, m.other} {
			if work != nil && work.DeletionTimestamp == nil && slices.Contains(objectsOf(work), inner) {
				m.sim.Fatalf("deleting %s on %s takes %s from the work %s", deleted.Name, m.cluster.Name, inner.Name, work.Name)
			}
		}
	}
}
