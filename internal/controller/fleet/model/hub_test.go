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

// simulation is a hub with one set, its Placements, and the members.
type simulation struct {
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

func newSimulation(t *rapid.T, regions int, stopsFirst bool, seen sets.Set[string]) *simulation {
	sim := &simulation{
		T:         t,
		random:    rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "schedule"), 0)),
		now:       time.Unix(1e9, 0),
		seen:      seen,
		set:       &workv1alpha1.ManifestWorkReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}},
		bad:       map[int]bool{},
		confirmed: sets.New[types.UID](),
	}
	sim.set.Annotations = map[string]string{}
	if stopsFirst {
		sim.set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	}
	for region := range slices.Chunk(names, len(names)/regions) {
		sim.addPlacement(region)
	}
	sim.editTemplate(false)
	return sim
}

func (sim *simulation) nextID() int {
	sim.lastID++
	return sim.lastID
}

func (sim *simulation) anyMember() *member {
	return sim.members[rapid.IntRange(0, len(names)-1).Draw(sim.T, "member")]
}

func (sim *simulation) editTemplate(isBad bool) {
	sim.version++
	sim.bad[sim.version] = isBad
	sim.isHalted = false
	sim.isResumed = false
	objects := rapid.SliceOfDistinct(rapid.SampledFrom(optionalObjects), rapid.ID).Draw(sim.T, "objects")
	sim.set.Spec.ManifestWorkTemplate = templateOf(sim.version, objects)
}

// write reports whether the process lives to make its next write.
func (sim *simulation) write() bool {
	if sim.mayKill && sim.random.IntN(6) == 0 {
		return false
	}
	sim.writes++
	return true
}

func (sim *simulation) sites() traffic.Sites {
	sites := traffic.Sites{}
	for _, m := range sim.members {
		sites[m.cluster.Name] = traffic.Site{Cluster: m.cluster, Report: m.report}
	}
	return sites
}

func (sim *simulation) snapshot() *workplan.Snapshot {
	s := &workplan.Snapshot{
		Set:        sim.set,
		Record:     sim.record,
		Clusters:   map[string]*clusterv1.ManagedCluster{},
		Namespaces: sets.New(names...),
		Sites:      sim.sites(),
		Upcoming:   sets.New[string](),
		Now:        sim.now,
	}
	for _, p := range sim.placements {
		s.Decisions = append(s.Decisions, p.decision())
		if p.isReferenced() {
			s.Upcoming = s.Upcoming.Union(p.choose(""))
		}
	}
	for _, m := range sim.members {
		s.Clusters[m.cluster.Name] = m.cluster
		if m.work != nil {
			s.Works = append(s.Works, m.work)
		}
	}
	return s
}

func (sim *simulation) member(name string) *member { return sim.members[slices.Index(names, name)] }

func (sim *simulation) syncSet() {
	snapshot := sim.snapshot()
	plan := workplan.Next(snapshot)
	if plan.Record != nil {
		if !sim.write() {
			return
		}
		sim.record = plan.Record
	}
	sim.updateExpectations(snapshot)
	sim.outcome = plan.Outcome(sim.set)
	sim.seen.Insert(sim.outcome.Reason)
	for _, r := range plan.Removals {
		sim.seen.Insert(r.Reason)
	}
	sim.random.Shuffle(len(plan.Writes), func(i, j int) { plan.Writes[i], plan.Writes[j] = plan.Writes[j], plan.Writes[i] })
	for _, write := range plan.Writes {
		m := sim.member(write.New.Namespace)
		if !sim.write() {
			return
		}
		sim.checkDelivery(m, write.New)
		m.store(write.New)
		if !write.Deletes {
			continue
		}
		if !sim.write() {
			return
		}
		sim.checkWorkDeletion(m)
		m.work.DeletionTimestamp = new(metav1.NewTime(sim.now))
	}
	for _, name := range plan.ReportRequests {
		sim.member(name).requestReport()
	}
}

// store does what the API server would.
func (m *member) store(work *workv1.ManifestWork) {
	if m.work == nil {
		work.UID = types.UID(fmt.Sprint(m.sim.nextID()))
		work.Generation = 1
	} else if !equality.Semantic.DeepEqual(m.work.Spec, work.Spec) {
		work.Generation++
	}
	m.work = work
}

func (m *member) requestReport() {
	if m.sim.write() {
		m.cluster.Annotations[api.ReportRequestedAnnotation] = m.sim.now.Format(time.RFC3339Nano)
	}
}

// followLease and followAvailability are two writes, as they are on a real hub.
func (m *member) followLease() {
	if protocol.IsAvailable(m.cluster) != m.isLinked && m.sim.write() {
		conditions := status.ConditionsOf(m.cluster, &m.cluster.Status.Conditions)
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, m.isLinked, "Lease", "")
	}
}

func (m *member) followAvailability() {
	const key = clusterv1.ManagedClusterTaintUnreachable
	isTainted := m.cluster.Annotations[api.AutomaticTaintAnnotation] != ""
	shouldBeTainted := !protocol.IsAvailable(m.cluster)
	if isTainted == shouldBeTainted || !m.sim.write() {
		return
	}
	if isTainted {
		delete(m.cluster.Annotations, api.AutomaticTaintAnnotation)
		m.cluster.Spec.Taints = slices.DeleteFunc(m.cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == key })
	} else {
		m.cluster.Annotations[api.AutomaticTaintAnnotation] = key
		m.cluster.Spec.Taints = append(m.cluster.Spec.Taints, clusterv1.Taint{Key: key})
	}
}

func (m *member) syncDrain() {
	var step drain.Step
	if asked, _ := drain.IsRequested(m.cluster); asked {
		snapshot := drain.Snapshot{Cluster: m.cluster, Sites: m.sim.sites()}
		if m.work != nil {
			hasAlternative := !m.placement.choose("").IsSuperset(m.placement.choose(m.cluster.Name))
			snapshot.Moving = []drain.Work{{ManifestWork: m.work, Set: "web", HasAlternative: hasAlternative}}
		}
		step = snapshot.Next(m.sim.now)
		m.sim.seen.Insert(step.Reason)
	}
	before := drain.StoredStep(m.cluster)
	if step.Evict != before.Evict {
		if !m.sim.write() {
			return
		}
		drain.SetTaint(m.cluster, step.Evict, m.sim.now)
	}
	if step.Reason != before.Reason || step.Withdraw != before.Withdraw || step.Withdrawn != before.Withdrawn {
		if !m.sim.write() {
			return
		}
		step.SetConditions(m.cluster)
		for i, condition := range m.cluster.Status.Conditions {
			// One that has just changed has the time of the real clock.
			if condition.LastTransitionTime.After(m.sim.now) {
				m.cluster.Status.Conditions[i].LastTransitionTime = metav1.NewTime(m.sim.now)
			}
		}
	}
	if step.RequestReport {
		m.requestReport()
	}
}
