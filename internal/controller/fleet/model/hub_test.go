package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"pgregory.net/rapid"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/status"
)

var names = []string{"a", "b", "c", "d"}

// world is a hub with one set, its Placements, and the members.
type world struct {
	*rapid.T

	random  *rand.Rand
	now     time.Time
	mayKill bool
	lastID  int
	writes  int
	seen    sets.Set[string]

	set        *workv1alpha1.ManifestWorkReplicaSet
	record     *berthv1.RolloutRecordSpec
	outcome    status.Outcome
	placements []*placement
	members    []*member

	// The rest is what the invariants go by. No plan reads it.
	version             int
	bad                 map[int]bool
	isHalted, isResumed bool
	// confirmed has the works whose removal a person has asked for.
	confirmed        sets.Set[types.UID]
	lastConfirmation string
}

func newWorld(t *rapid.T, regions int, stopsFirst bool, seen sets.Set[string]) *world {
	w := &world{
		T: t, random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "schedule"), 0)), now: time.Unix(1e9, 0), seen: seen,
		set: &workv1alpha1.ManifestWorkReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}},
		bad: map[int]bool{}, confirmed: sets.New[types.UID](),
	}
	w.set.Annotations = map[string]string{}
	if stopsFirst {
		w.set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	}
	for region := range slices.Chunk(names, len(names)/regions) {
		w.addPlacement(region)
	}
	w.editTemplate(false)
	return w
}

func (w *world) nextID() int {
	w.lastID++
	return w.lastID
}

func (w *world) anyMember() *member {
	return w.members[rapid.IntRange(0, len(names)-1).Draw(w.T, "member")]
}

func (w *world) editTemplate(isBad bool) {
	w.version++
	w.bad[w.version], w.isHalted, w.isResumed = isBad, false, false
	objects := rapid.SliceOfDistinct(rapid.SampledFrom(optionalObjects), rapid.ID).Draw(w.T, "objects")
	w.set.Spec.ManifestWorkTemplate = templateOf(w.version, objects)
}

// write reports whether the process lives to make its next write.
func (w *world) write() bool {
	if w.mayKill && w.random.IntN(6) == 0 {
		return false
	}
	w.writes++
	return true
}

func (w *world) sites() traffic.Sites {
	sites := traffic.Sites{}
	for _, m := range w.members {
		sites[m.cluster.Name] = traffic.Site{Cluster: m.cluster, Report: m.report}
	}
	return sites
}

func (w *world) snapshot() *workplan.Snapshot {
	s := &workplan.Snapshot{
		Set: w.set, Record: w.record, Clusters: map[string]*clusterv1.ManagedCluster{}, Namespaces: sets.New(names...),
		Sites: w.sites(), Upcoming: sets.New[string](), Now: w.now,
	}
	for _, p := range w.placements {
		s.Choices = append(s.Choices, p.choice())
		if p.isReferenced() {
			s.Upcoming = s.Upcoming.Union(p.choose(""))
		}
	}
	for _, m := range w.members {
		s.Clusters[m.cluster.Name] = m.cluster
		if m.work != nil {
			s.Works = append(s.Works, m.work)
		}
	}
	return s
}

func (w *world) member(name string) *member { return w.members[slices.Index(names, name)] }

func (w *world) syncSet() {
	snapshot := w.snapshot()
	plan := workplan.Next(snapshot)
	if plan.Record != nil {
		if !w.write() {
			return
		}
		w.record = plan.Record
	}
	w.noteWhatTheHubKnows(snapshot)
	w.outcome = plan.Outcome(w.set)
	w.seen.Insert(w.outcome.Reason)
	for _, r := range plan.Removals {
		w.seen.Insert(r.Reason)
	}
	w.random.Shuffle(len(plan.Writes), func(i, j int) { plan.Writes[i], plan.Writes[j] = plan.Writes[j], plan.Writes[i] })
	for _, write := range plan.Writes {
		m := w.member(write.New.Namespace)
		if !w.write() {
			return
		}
		w.checkDelivery(m, write.New)
		m.store(write.New)
		if write.Deletes && !w.write() {
			return
		} else if write.Deletes {
			w.checkWithdrawal(m)
			m.work.DeletionTimestamp = new(metav1.NewTime(w.now))
		}
	}
	for _, name := range plan.ReportRequests {
		w.member(name).requestReport()
	}
}

// store does what the API server would.
func (m *member) store(work *workv1.ManifestWork) {
	if m.work == nil {
		work.UID, work.Generation = types.UID(fmt.Sprint(m.nextID())), 1
	} else if !equality.Semantic.DeepEqual(m.work.Spec, work.Spec) {
		work.Generation++
	}
	m.work = work
}

func (m *member) requestReport() {
	if m.write() {
		m.cluster.Annotations[api.ReportRequestedAnnotation] = m.now.Format(time.RFC3339Nano)
	}
}

// followLease and followAvailability are two writes, as they are on a real hub.
func (m *member) followLease() {
	if protocol.IsAvailable(m.cluster) != m.isLinked && m.write() {
		conditions := status.ConditionsOf(m.cluster, &m.cluster.Status.Conditions)
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, m.isLinked, "Lease", "")
	}
}

func (m *member) followAvailability() {
	const key = clusterv1.ManagedClusterTaintUnreachable
	isTainted := m.cluster.Annotations[api.AutomaticTaintAnnotation] != ""
	switch {
	case isTainted != protocol.IsAvailable(m.cluster) || !m.write():
	case isTainted:
		delete(m.cluster.Annotations, api.AutomaticTaintAnnotation)
		m.cluster.Spec.Taints = slices.DeleteFunc(m.cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == key })
	default:
		m.cluster.Annotations[api.AutomaticTaintAnnotation] = key
		m.cluster.Spec.Taints = append(m.cluster.Spec.Taints, clusterv1.Taint{Key: key})
	}
}

func (m *member) syncDrain() {
	var step drain.Step
	if asked, _ := drain.IsAsked(m.cluster); asked {
		facts := drain.Facts{Cluster: m.cluster, Sites: m.sites()}
		if m.work != nil {
			hasSpare := !m.placement.choose("").IsSuperset(m.placement.choose(m.cluster.Name))
			facts.Moving = []drain.Work{{ManifestWork: m.work, Set: "web", HasSpare: hasSpare}}
		}
		step = facts.Next(m.now)
		m.seen.Insert(step.Reason)
	}
	before := drain.Recorded(m.cluster)
	if step.Evict != before.Evict {
		if !m.write() {
			return
		}
		drain.SetTaint(m.cluster, step.Evict)
	}
	if step.Reason != before.Reason || step.Withdraw != before.Withdraw || step.Withdrawn != before.Withdrawn {
		if !m.write() {
			return
		}
		step.SetConditions(m.cluster)
		for i, condition := range m.cluster.Status.Conditions {
			// One that has just changed has the time of the real clock.
			if condition.LastTransitionTime.After(m.now) {
				m.cluster.Status.Conditions[i].LastTransitionTime = metav1.NewTime(m.now)
			}
		}
	}
	if step.RequestReport {
		m.requestReport()
	}
}
