package workplan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/status"
)

// hub applies each plan to its snapshot. Its clusters are a to d, with agents that cannot move traffic.
type hub struct {
	*testing.T
	Snapshot

	last Plan
}

// newHub has a set that is ready on the clusters, which are letters.
func newHub(t *testing.T, clusters string) *hub {
	h := &hub{T: t, Snapshot: Snapshot{
		Set:        &replicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{}}},
		Clusters:   map[string]*clusterv1.ManagedCluster{},
		Namespaces: sets.New[string](),
		Sites:      traffic.Sites{},
		Now:        time.Unix(1e9, 0),
	}}
	for name := range strings.SplitSeq("abcd", "") {
		cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}}}
		cluster.Spec.HubAcceptsClient = true
		h.Clusters[name] = cluster
		h.Sites[name] = traffic.Site{Cluster: cluster}
		h.Namespaces.Insert(name)
		h.setCondition(name, clusterv1.ManagedClusterConditionAvailable, true)
	}
	h.edit("kind: ConfigMap", "")
	h.choose(clusters)
	h.pass()
	h.report(clusters, rollout.Ready)
	h.pass()
	return h
}

func (h *hub) setCondition(name, conditionType string, holds bool) {
	status.ConditionsOf(h.Clusters[name], &h.Clusters[name].Status.Conditions).Set(conditionType, holds, "Test", "")
}

func (h *hub) edit(manifest, strategy string) {
	const spec = "{placementRefs: [{name: p, rolloutStrategy: {%s}}], manifestWorkTemplate: {workload: {manifests: [{%s}]}}}"
	h.Set.Spec = workv1alpha1.ManifestWorkReplicaSetSpec{}
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, spec, strategy, manifest), &h.Set.Spec); err != nil {
		h.Fatal(err)
	}
}

// choose takes the clusters of each Placement. A second one is called q.
func (h *hub) choose(placements ...string) {
	h.Decisions = nil
	h.Set.Spec.PlacementRefs = h.Set.Spec.PlacementRefs[:1]
	for i, clusters := range placements {
		decision := Decision{Placement: &clusterv1beta1.Placement{}}
		for _, name := range clusters {
			decision.Clusters = append(decision.Clusters, rollout.Cluster{Name: string(name)})
		}
		h.Decisions = append(h.Decisions, decision)
		if i > 0 {
			h.Set.Spec.PlacementRefs = append(h.Set.Spec.PlacementRefs, workv1alpha1.LocalPlacementReference{Name: "q"})
		}
	}
}

func (h *hub) report(clusters string, state rollout.State) {
	for _, work := range h.Works {
		if strings.Contains(clusters, work.Namespace) {
			conditions := status.ConditionsOf(work, &work.Status.Conditions)
			conditions.Set(workv1.WorkApplied, true, "Test", "")
			conditions.Set(workv1.WorkProgressing, state != rollout.Ready, "Test", "")
			conditions.Set(workv1.WorkDegraded, state == rollout.Failed, "Test", "")
			for i := range work.Status.Conditions {
				work.Status.Conditions[i].LastTransitionTime = metav1.NewTime(h.Now.Add(-time.Second))
			}
		}
	}
}

// pass returns the writes: +a for a new work, ^a for an update, and -a for a deletion.
func (h *hub) pass() string {
	h.last = Next(&h.Snapshot)
	if h.last.Record != nil {
		h.Record = h.last.Record
	}
	var writes []string
	for _, write := range h.last.Writes {
		work := write.New
		h.Works = slices.DeleteFunc(h.Works, func(other *workv1.ManifestWork) bool { return other == write.Old })
		switch {
		case write.Deletes:
			writes = append(writes, "-"+work.Namespace)
			continue
		case write.Old == nil:
			work.UID = types.UID(work.Namespace)
			work.Generation = 1
			writes = append(writes, "+"+work.Namespace)
		case write.Delivers:
			work.Generation++
			writes = append(writes, "^"+work.Namespace)
		}
		h.Works = append(h.Works, work)
	}
	slices.Sort(writes)
	return strings.Join(writes, " ")
}

// expect makes a pass, and takes its writes and parts of the set's reason and message.
func (h *hub) expect(writes string, says ...string) {
	h.Helper()
	got := h.pass()
	outcome := fmt.Sprint(h.last.Outcome(h.Set))
	if got != writes || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(outcome, part) }) {
		h.Fatalf("it writes %q and says %s, want %q and %q", got, outcome, writes, says)
	}
}

const oneByOne = "type: Progressive, progressive: {maxConcurrency: 1}"

func TestOneOldCopyGoesForEachNewOneThatIsReady(t *testing.T) {
	h := newHub(t, "ab")
	h.report("a", rollout.Failed)
	h.choose("cd")
	h.expect("+c +d")
	h.report("c", rollout.Ready)
	h.expect("-a", "b (it stays until the set is ready on d)")
	h.report("d", rollout.Ready)
	h.expect("-b", "RemovalPending")
	h.expect("", "Complete")
}

func TestAFailedUpdateElsewhereHoldsNoMove(t *testing.T) {
	h := newHub(t, "abc")
	h.edit("kind: Secret", "")
	h.expect("^a ^b ^c")
	h.report("a", rollout.Failed)
	h.choose("ab")
	h.expect("", "c (it stays")
	h.report("b", rollout.Ready)
	h.expect("-c")
}

func TestWhatIsNoReplacement(t *testing.T) {
	for name, spoil := range map[string]func(*hub){
		"a cluster that is away": func(h *hub) { h.setCondition("b", clusterv1.ManagedClusterConditionAvailable, false) },
		"or is held":             func(h *hub) { h.Clusters["b"].Annotations[api.RestoredAnnotation] = "restore" },
		"a copy that is too new": func(h *hub) { h.edit("kind: ConfigMap", "type: Progressive, progressive: {minSuccessTime: 1h}") },
		"or is being updated":    func(h *hub) { h.edit("kind: Secret", "") },
	} {
		h := newHub(t, "ab")
		h.choose("b")
		spoil(h)
		if writes := h.pass(); strings.Contains(writes, "-") {
			t.Errorf("%s: it writes %s", name, writes)
		}
	}
}

func TestAPlacementThatFindsNothingKeepsItsCopies(t *testing.T) {
	h := newHub(t, "a")
	h.choose("a", "b")
	h.expect("+b")
	h.report("b", rollout.Ready)
	h.choose("a", "")
	h.expect("", "b (the Placement q chooses no cluster)")
	h.Decisions[1].Placement.Spec.NumberOfClusters = new(int32(0))
	h.expect("-b")
}

func TestAConfirmationThatCameWithTheSetAsksForNothing(t *testing.T) {
	for _, firstPending := range []PendingReason{"", PlacementDeciding, PlacementMissing} {
		h := newHub(t, "a")
		h.Record = nil
		h.Set.Annotations[api.ConfirmRemovalAnnotation] = "old"
		h.choose("")
		h.Decisions[0].Pending = firstPending
		h.expect("")
		h.choose("")
		h.expect("")
		h.Set.Annotations[api.ConfirmRemovalAnnotation] = "new"
		h.expect("-a")
	}
}

func TestAConfirmationDoesNotCoverALaterRemoval(t *testing.T) {
	h := newHub(t, "ab")
	h.choose("b")
	h.Set.Annotations[api.ConfirmRemovalAnnotation] = "a may go"
	h.expect("-a")
	h.choose("")
	h.expect("", "chooses no cluster")
}

func TestAForcedDrainLeavesTheLastCopyOfASetThatToleratesIt(t *testing.T) {
	h := newHub(t, "a")
	h.Clusters["a"].Annotations[api.DrainAnnotation] = api.DrainByForce
	drain.SetTaint(h.Clusters["a"], true, h.Now)
	drained := drain.Step{Outcome: status.Waiting(drain.ReasonDrained, "it is drained"), Withdraw: true, Withdrawn: true}
	drained.SetConditions(h.Clusters["a"])
	h.choose("")
	placement := &h.Decisions[0].Placement.Spec
	placement.Tolerations = []clusterv1beta1.Toleration{{Key: api.DrainTaint, Operator: clusterv1beta1.TolerationOpExists}}
	h.expect("", "it keeps its work on a (the Placement p chooses no cluster)")
	placement.Tolerations = nil
	h.expect("-a")
}

func TestStopFirstWaitsForAClusterThatIsAway(t *testing.T) {
	h := newHub(t, "a")
	h.Set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, false)
	h.choose("b")
	h.expect("", "the old copy has to stop first", "the cluster is away")
	h.Set.Annotations[api.ConfirmRemovalAnnotation] = "it is off"
	h.expect("+b -a")
}

func TestAnAgentThatCannotMoveTrafficKeepsAGslb(t *testing.T) {
	h := newHub(t, "ab")
	h.edit("kind: Gslb", "")
	h.expect("^a ^b")
	h.report("ab", rollout.Ready)
	h.choose("b")
	h.expect("", "its agent cannot take it out of DNS")
}

func TestTrafficMovesOnlyOnAFreshAndWholeReport(t *testing.T) {
	h := newHub(t, "ab")
	h.setCondition("a", api.ConditionSiteReported, true)
	sites := []k8gbv1.Site{{GeoTag: "eu", Health: k8gbv1.Leaving, Answered: true}, {GeoTag: "us", Health: k8gbv1.Unreachable}}
	report := &berthv1.SiteReportSpec{
		GeoTag: "eu", Hosts: []k8gbv1.Answer{{Host: "www", TTL: 30, Sites: sites}},
		Works: []berthv1.WorkHosts{{Name: workName(h.Set), Hosts: []string{"www"}}},
	}
	h.Sites["a"] = traffic.Site{Cluster: h.Clusters["a"], Report: report}
	answerRequest := func() {
		t.Helper()
		h.expect("", "has asked its agent")
		if !slices.Equal(h.last.ReportRequests, []string{"a"}) {
			t.Fatalf("it asks %q for a report", h.last.ReportRequests)
		}
		report.RequestedAt = h.Now.Format(time.RFC3339)
	}
	h.choose("b")
	h.expect("", "no other healthy site for www")
	sites[1].Health = k8gbv1.Healthy
	h.expect("", "still answered for www at a")
	sites[0].Answered = false
	answerRequest()
	h.expect("", "may keep its addresses for 30s")
	h.Now = h.Now.Add(32 * time.Second)
	h.expect("", "may keep its addresses")
	h.Now = h.Now.Add(time.Second)
	answerRequest()

	report.Incomplete = "too large"
	h.expect("", "is incomplete")
	report.Incomplete = ""
	h.expect("", "may keep its addresses")
	h.Now = h.Now.Add(time.Minute)
	answerRequest()
	h.expect("-a")
}

func TestEachPlacementKeepsItsOwnOldCopy(t *testing.T) {
	h := newHub(t, "a")
	h.choose("a", "b")
	h.expect("+b")
	h.report("b", rollout.Ready)
	h.choose("c", "d")
	h.expect("+c +d")
	h.report("c", rollout.Ready)
	h.report("d", rollout.Failed)
	h.expect("-a", "b (it stays until the set is ready on d)")
}

func TestStopFirstStopsNothingWhileOneCopyCannotStop(t *testing.T) {
	h := newHub(t, "ab")
	h.Set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, false)
	h.choose("cd")
	h.expect("")
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, true)
	h.expect("-a -b")
}

func TestADrainWaitsForACopyThatMustStopFirstAndIsAway(t *testing.T) {
	h := newHub(t, "ab")
	h.Set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, false)
	h.Clusters["a"].Annotations[api.DrainAnnotation] = "true"
	drain.SetTaint(h.Clusters["a"], true, h.Now)
	h.choose("b")
	h.expect("")
	if slices.ContainsFunc(h.Works, func(work *workv1.ManifestWork) bool { return protocol.IsReplaced(work) }) {
		t.Error("it is marked as replaced")
	}
}

func TestAnOlderAgentKeepsAnyWorkAtASiteThatHasHosts(t *testing.T) {
	h := newHub(t, "ab")
	h.Sites["a"] = traffic.Site{Cluster: h.Clusters["a"], Report: &berthv1.SiteReportSpec{Hosts: []k8gbv1.Answer{{Host: "www"}}}}
	h.choose("b")
	h.expect("", "its agent cannot take it out of DNS")
}

func TestAMisspeltMoveOrderStartsNothing(t *testing.T) {
	for _, c := range []struct{ key, value, writes, says string }{
		{"berth.dev/move-order", "stop-frist", "", "give start-first or stop-first"},
		{"berth.dev/moveOrder", "stop-first", "", "did you mean berth.dev/move-order?"},
		{"berth.io/move-order", "stop-first", "", "did you mean berth.dev/move-order?"},
		{"example.com/move-order", "stop-first", "+b", "it stays until the set is ready on b"},
	} {
		t.Run(c.key, func(t *testing.T) {
			h := newHub(t, "a")
			h.Set.Annotations[c.key] = c.value
			h.choose("b")
			h.expect(c.writes, c.says)
		})
	}
}

func TestATypoInTheMoveOrderLetsNothingRunTwice(t *testing.T) {
	h := newHub(t, "a")
	h.Set.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	h.expect("")
	h.Set.Annotations[api.MoveOrderAnnotation] = "stop-frist"
	h.expect("", "InvalidSpec")
	if !protocol.StopsFirst(h.Works[0]) {
		t.Error("the work's removal would no longer wait for its pods")
	}
	h.setCondition("a", api.ConditionLeft, true)
	h.choose("b")
	h.expect("", "InvalidSpec")
}

func TestAPendingPlacementHoldsUpTheLaterOnes(t *testing.T) {
	h := newHub(t, "a")
	h.choose("a", "b")
	h.Decisions[0].Pending = PlacementDeciding
	h.expect("", "the Placement p is deciding")
	h.Decisions[0].Pending = ""
	h.expect("+b")
}

func TestAWorkIsDeletedByTheSetsLatestOrphaningRules(t *testing.T) {
	h := newHub(t, "a")
	h.Set.Spec.ManifestWorkTemplate.DeleteOption = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}
	h.Set.DeletionTimestamp = new(metav1.NewTime(h.Now))
	h.expect("-a")
	option := h.last.Writes[0].New.Spec.DeleteOption
	if option == nil || option.PropagationPolicy != workv1.DeletePropagationPolicyTypeOrphan {
		t.Errorf("it is deleted with the option %+v", option)
	}
}

func TestAWorkStopsDeletingDataWhenItsSetDoes(t *testing.T) {
	h := newHub(t, "a")
	h.Set.Annotations[api.DeleteDataAnnotation] = "true"
	h.pass()
	before := protocol.DeletesData(h.Works[0])
	delete(h.Set.Annotations, api.DeleteDataAnnotation)
	h.pass()
	if after := protocol.DeletesData(h.Works[0]); !before || after {
		t.Errorf("it deletes data: %t with the annotation, and %t without", before, after)
	}
}

func TestTheNewerOfAClustersTwoWorksIsDeleted(t *testing.T) {
	h := newHub(t, "a")
	newer := h.Works[0].DeepCopy()
	newer.Name = "newer"
	newer.CreationTimestamp = metav1.NewTime(h.Now)
	h.Works = append(h.Works, newer)
	h.expect("-a")
	if deleted := h.last.Writes[0].Old; deleted != newer {
		t.Errorf("it deletes %s", deleted.Name)
	}
}
