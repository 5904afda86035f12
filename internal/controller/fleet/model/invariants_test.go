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

// noteWhatTheHubKnows takes a failure as a halt, and a confirmation as being about the works that are not chosen then.
func (w *world) noteWhatTheHubKnows(s *workplan.Snapshot) {
	confirmation := w.set.Annotations[api.ConfirmRemovalAnnotation]
	isDeciding := slices.ContainsFunc(s.Choices, func(choice workplan.Choice) bool { return choice.Doubt == workplan.Deciding })
	isNew := confirmation != w.lastConfirmation && !isDeciding
	if isNew {
		w.lastConfirmation = confirmation
	}
	for _, work := range s.Works {
		if s.Chosen().Has(work.Namespace) {
			w.confirmed.Delete(work.UID)
		} else if isNew {
			w.confirmed.Insert(work.UID)
		}
		hasSaidSo := meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkDegraded) &&
			work.Status.Conditions[0].ObservedGeneration == work.Generation
		w.isHalted = w.isHalted || hasSaidSo && w.isFailing(work)
	}
}

// isFailing reports whether the work has the present template, which is bad, and nobody has excused that.
func (w *world) isFailing(work *workv1.ManifestWork) bool {
	return work != nil && work.DeletionTimestamp == nil && versionOf(work) == w.version && w.bad[w.version] && !w.isResumed
}

func (w *world) checkDelivery(m *member, work *workv1.ManifestWork) {
	isNew := m.work == nil || versionOf(m.work) != versionOf(work)
	// Each Placement has a canary of its own.
	isCanary := func(other *member) bool {
		return other != m && other.placement == m.placement && w.isFailing(other.work)
	}
	if isNew && versionOf(work) == w.version && (w.isHalted || slices.ContainsFunc(w.members, isCanary)) {
		w.Fatalf("the halted template has reached %s", m.cluster.Name)
	}
	if isNew && w.isHalted {
		w.seen.Insert("last good template")
		if w.bad[versionOf(work)] {
			w.Fatalf("%s has got the bad version %d during a halt", m.cluster.Name, versionOf(work))
		}
	}
	if m.work != nil || !protocol.StopsFirst(w.set) {
		return
	}
	for _, other := range w.members {
		if other.work != nil && !other.isDecided() && !w.confirmed.Has(other.work.UID) {
			w.Fatalf("it starts on %s before it has stopped on %s", m.cluster.Name, other.cluster.Name)
		}
	}
}

// checkWithdrawal is at the hub's deletion of a work, since that cannot be taken back.
func (w *world) checkWithdrawal(m *member) {
	p := m.placement
	if w.confirmed.Has(m.work.UID) || p.wantsNone() {
		w.seen.Insert("asked removal")
		return
	}
	w.isHalted = w.isHalted || w.isFailing(m.work)
	replaces := func(other *member) bool {
		return other != m && other.placement == p && other.serves() && other.work.DeletionTimestamp == nil
	}
	switch name := m.cluster.Name; {
	case !protocol.IsAvailable(m.cluster):
		w.Fatalf("%s loses its work while it is away", name)
	case p.isReferenced() && p.choose("").Has(name):
		w.Fatalf("%s loses its work, although the Placement chooses it again", name)
	case !m.serves():
	case protocol.StopsFirst(w.set) && p.isReferenced() && len(p.decided) > 0:
	case !slices.ContainsFunc(w.members, replaces):
		w.Fatalf("the last ready copy goes from %s", name)
	case w.now.Sub(m.lastAnswered) < ttl:
		w.Fatalf("the copy on %s goes %s after DNS has answered with it", name, w.now.Sub(m.lastAnswered))
	}
}

// checkDeletion covers all that would go with the object.
func (m *member) checkDeletion(deleted id) {
	for inner, o := range m.objects {
		if inner != deleted && !removal.Contains(deleted, inner) || o.isDeleting {
			continue
		}
		if inner == orphan {
			m.Fatalf("deleting %s on %s takes an orphan with it", deleted.Name, m.cluster.Name)
		}
		for _, work := range []*workv1.ManifestWork{m.work, m.other} {
			if work != nil && work.DeletionTimestamp == nil && slices.Contains(objectsOf(work), inner) {
				m.Fatalf("deleting %s on %s takes %s from the work %s", deleted.Name, m.cluster.Name, inner.Name, work.Name)
			}
		}
	}
}
