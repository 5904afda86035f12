package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/runtime/status"
)

type id = workv1.ResourceIdentifier

var (
	application = id{Group: "apps", Resource: "deployments", Namespace: "default", Name: "web"}
	namespace   = id{Resource: "namespaces", Name: "shop"}
	// A rule keeps the orphan, the slow one has a finalizer, and the other work has the shared and the foreign one.
	orphan  = id{Resource: "configmaps", Namespace: "shop", Name: "orphan"}
	slow    = id{Resource: "configmaps", Namespace: "shop", Name: "slow"}
	shared  = id{Resource: "configmaps", Namespace: "shop", Name: "shared"}
	foreign = id{Resource: "configmaps", Namespace: "shop", Name: "foreign"}

	optionalObjects = []id{namespace, orphan, slow, shared}
)

// manifest stands for a whole object.
type manifest struct {
	ID      id
	Version int
}

func templateOf(version int, objects []id) (spec workv1.ManifestWorkSpec) {
	if version > 0 {
		objects = append([]id{application}, objects...)
	}
	for _, object := range objects {
		raw, _ := json.Marshal(manifest{object, version})
		spec.Workload.Manifests = append(spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
	}
	return spec
}

// parsed caches the manifests, whose decoding would take most of the model's time.
var parsed = map[string]manifest{}

func parse(raw workv1.Manifest) manifest {
	m, isKnown := parsed[string(raw.Raw)]
	if !isKnown {
		_ = json.Unmarshal(raw.Raw, &m)
		parsed[string(raw.Raw)] = m
	}
	return m
}

func versionOf(work *workv1.ManifestWork) int { return parse(work.Spec.Workload.Manifests[0]).Version }

func objectsOf(work *workv1.ManifestWork) (objects []id) {
	for _, raw := range work.Spec.Workload.Manifests {
		objects = append(objects, parse(raw).ID)
	}
	return objects
}

type object struct {
	markers            sets.Set[string]
	version            int
	isDeleting, isLeft bool
	// serving is the last version whose pods came up. They go on serving through a bad update.
	serving int
}

// member is one cluster, with what the hub has of it.
type member struct {
	sim *simulation

	// placement is the only one that can choose it.
	placement *placement
	cluster   *clusterv1.ManagedCluster
	report    *berthv1.SiteReportSpec
	// work is the set's, and other one of someone else's.
	work, other *workv1.ManifestWork
	isLinked    bool

	objects map[id]*object
	// records has what each work has listed, and orphans what was left on purpose.
	records map[string][]id
	orphans sets.Set[id]

	isDrained, isLeaving bool
	lastAnswered         time.Time
}

func newMember(sim *simulation, p *placement, name string) *member {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	cluster.Annotations = map[string]string{api.AgentAnnotation: "berth-" + name}
	cluster.Spec.HubAcceptsClient = true
	cluster.Status.Conditions = []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue},
		{Type: api.ConditionSiteReported, Status: metav1.ConditionTrue},
	}
	return &member{
		sim: sim, placement: p, cluster: cluster, isLinked: true,
		objects: map[id]*object{}, records: map[string][]id{}, orphans: sets.New[id](),
	}
}

func (m *member) toggleOtherWork() {
	if m.other == nil {
		objects := []id{shared, foreign}[:1+m.sim.random.IntN(2)]
		m.other = &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: templateOf(0, objects)}
	} else {
		m.other.DeletionTimestamp = new(metav1.NewTime(m.sim.now))
	}
}

func (m *member) running() int {
	if o := m.objects[application]; o != nil {
		return o.serving
	}
	return 0
}

func (m *member) serves() bool { return m.running() > 0 }

// runPods is Kubernetes' part: pods come up, finalizers end, and a namespace takes its contents with it.
func (m *member) runPods() {
	if o := m.objects[application]; o != nil && !m.sim.bad[o.version] && o.serving != o.version {
		o.serving = o.version
		m.sim.writes++
	}
	if o := m.objects[slow]; o != nil && o.isDeleting && (!m.sim.mayKill || m.sim.random.IntN(3) == 0) {
		delete(m.objects, slow)
		m.sim.writes++
	}
}

func (m *member) syncWorks() {
	for _, slot := range []**workv1.ManifestWork{&m.work, &m.other} {
		work := *slot
		switch {
		case work == nil || !m.isLinked || m.sim.mayKill && m.sim.random.IntN(4) == 0:
		case work.DeletionTimestamp == nil:
			m.deliver(work)
		default:
			if remaining, isAlive := m.remove(work, m.records[work.Name]); isAlive && len(remaining) == 0 && m.sim.write() {
				delete(m.records, work.Name)
				*slot = nil
			}
		}
	}
}

func (m *member) deliver(work *workv1.ManifestWork) {
	wanted := objectsOf(work)
	for _, object := range wanted {
		if !slices.Contains(m.records[work.Name], object) {
			if !m.sim.write() {
				return
			}
			m.records[work.Name] = append(m.records[work.Name], object)
		}
	}
	for _, name := range wanted {
		o := m.objects[name]
		if o != nil && o.markers.Has(work.Name) && o.version >= versionOf(work) {
			continue
		}
		if !m.sim.write() {
			return
		}
		if o == nil {
			o = &object{markers: sets.New[string]()}
		}
		o.markers.Insert(work.Name)
		o.version = max(o.version, versionOf(work))
		o.isLeft = false
		m.objects[name] = o
	}
	dropped := slices.DeleteFunc(slices.Clone(m.records[work.Name]), func(object id) bool { return slices.Contains(wanted, object) })
	remaining, isAlive := m.remove(work, dropped)
	if !isAlive || len(remaining) < len(dropped) && !m.sim.write() {
		return
	}
	m.records[work.Name] = append(wanted, remaining...)
	m.reportOn(work)
}

func (m *member) reportOn(work *workv1.ManifestWork) {
	updated := work.Status.DeepCopy()
	conditions := status.ConditionsOf(work, &updated.Conditions)
	conditions.Set(workv1.WorkApplied, true, "Model", "")
	conditions.Set(workv1.WorkProgressing, work == m.work && m.running() != versionOf(work), "Model", "")
	// Every other bad version only never turns ready, as with pods that crash.
	conditions.Set(workv1.WorkDegraded, m.sim.bad[versionOf(work)] && versionOf(work)%2 == 0, "Model", "")
	for i, condition := range updated.Conditions {
		if len(work.Status.Conditions) == 0 || work.Status.Conditions[i].Status != condition.Status {
			updated.Conditions[i].LastTransitionTime = metav1.NewTime(m.sim.now)
		}
	}
	if !equality.Semantic.DeepEqual(updated, &work.Status) && m.sim.write() {
		work.Status = *updated
	}
}

// remove makes one pass, and reports whether the agent has lived through it.
func (m *member) remove(work *workv1.ManifestWork, going []id) (remaining []id, isAlive bool) {
	var objects []removal.Object
	for _, object := range going {
		objects = append(objects, m.observe(work, object, going))
	}
	plan := removal.Next(objects)
	for _, e := range plan.Orphans {
		if !m.orphans.Has(e.ResourceIdentifier) && !m.sim.write() {
			return nil, false
		}
		m.orphans.Insert(e.ResourceIdentifier)
	}
	for _, step := range plan.Steps {
		m.sim.seen.Insert(string(step.Action))
		if step.Action != removal.Wait && !m.take(work, step) {
			return nil, false
		}
	}
	for _, e := range plan.Remaining {
		remaining = append(remaining, e.ResourceIdentifier)
	}
	return remaining, true
}

func (m *member) observe(work *workv1.ManifestWork, name id, going []id) (seen removal.Object) {
	seen.ResourceIdentifier = name
	o := m.objects[name]
	if o == nil {
		return seen
	}
	seen.Exists = true
	seen.Deleting = o.isDeleting
	seen.Left = o.isLeft
	seen.Orphaned = name == orphan
	seen.Owned = o.markers.Has(work.Name)
	seen.Shared = len(o.markers.Clone().Delete(work.Name)) > 0
	isIn := func(inner id) bool { return removal.Contains(name, inner) }
	for _, other := range []*workv1.ManifestWork{m.work, m.other} {
		if other == nil || other == work || other.DeletionTimestamp != nil {
			continue
		}
		isApplied := status.ConditionsOf(other, &other.Status.Conditions).Current(workv1.WorkApplied) != nil
		if !isApplied && slices.ContainsFunc(objectsOf(other), func(inner id) bool { return inner == name || isIn(inner) }) {
			seen.WantedBy = other.Name
		}
	}
	for inner := range m.orphans {
		seen.HoldsOrphans = seen.HoldsOrphans || isIn(inner) && m.objects[inner] != nil
	}
	for owner, listed := range m.records {
		for _, inner := range listed {
			seen.HoldsOthers = seen.HoldsOthers || isIn(inner) && (owner != work.Name || !slices.Contains(going, inner))
		}
	}
	return seen
}

func (m *member) take(work *workv1.ManifestWork, step removal.Step) (isAlive bool) {
	name := step.Object.ResourceIdentifier
	o := m.objects[name]
	if !m.sim.write() {
		return false
	}
	switch step.Action {
	case removal.Delete:
		m.checkDeletion(name)
		o.isDeleting = true
		maps.DeleteFunc(m.objects, func(inner id, _ *object) bool { return inner == name && name != slow || removal.Contains(name, inner) })
		return true
	case removal.Leave:
		o.isLeft = true
		if !m.sim.write() {
			return false
		}
	case removal.Release:
	default:
		panic(fmt.Sprint("no such action: ", step.Action))
	}
	o.markers.Delete(work.Name)
	return true
}
