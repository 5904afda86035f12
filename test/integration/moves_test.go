package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/test/harness"
)

// only is a Placement's spec for the clusters with those values of the label name.
func only(names ...string) string {
	const spec = "predicates: [{requiredClusterSelector: {labelSelector: {matchExpressions: [{key: name, operator: In, values: [%s]}]}}}]"
	return fmt.Sprintf(spec, strings.Join(names, ", "))
}

// runningOn has a set that is ready on the first of the clusters, which alone is chosen.
func runningOn(t *testing.T, clusters ...string) *fixture {
	t.Helper()
	f := rolloutFixture(t, "", clusters...)
	f.place(only(clusters[0]))
	f.awaitDecided("p", clusters[0])
	f.replicaSet("", mapManifest("m", ""))
	f.awaitHolding("ConfigMap", clusters[0])
	f.reportOn(clusters[0], true)
	f.awaitReplicaSet("Ready=True/Complete")
	return f
}

// setFinalizers stands in for the agent of the cluster a, which keeps a deleted work until its objects are gone.
func (f *fixture) setFinalizers(finalizers ...string) {
	f.Helper()
	work := f.worksOfSet()["a"]
	harness.Edit(f.in(work.Namespace), work.Name, func(w *workv1.ManifestWork) { w.Finalizers = finalizers })
}

// explainSet returns the reason for each cluster, without $ID-.
func (f *fixture) explainSet() texts {
	f.Helper()
	var explained workreplicaset.Explanation
	f.Must(json.Unmarshal([]byte(f.Berth("explain", "manifestworkreplicaset/s", "-n", f.Namespace, "-o=json").Succeeded(f)), &explained))
	reasons := texts{}
	for _, verdict := range explained.Clusters {
		reasons[strings.TrimPrefix(verdict.Cluster, f.Namespace+"-")] = verdict.Reason
	}
	return reasons
}

func TestMoveKeepsTheOldCopyUntilTheNewIsReady(t *testing.T) {
	f := runningOn(t, "a", "b")
	f.setFinalizers(workv1.ManifestWorkFinalizer)
	p := f.plan(placementYAML(only("b")))
	foretold := [][]string{p.targets(dryrun.Delivers), p.targets(dryrun.Removes)}
	f.Must(harness.Equal("foretold", foretold, [][]string{{f.Namespace + "-b"}, {f.Namespace + "-a"}}))
	f.place(only("b"))
	f.awaitHolding("ConfigMap", "a", "b")
	f.reportOn("b", false)
	f.awaitReplicaSet("Ready=False/ClustersFailed", "keeps its work on "+f.Namespace+"-a")
	f.Must(harness.Equal("deleted", f.worksOfSet()["a"].DeletionTimestamp, nil),
		harness.Equal("explain", f.explainSet(), texts{"a": "AwaitingReplacement", "b": "Failed"}))

	f.reportOn("b", true)
	set := f.awaitReplicaSet("Ready=False/RemovalPending", "ready on 1 of 1", "being removed from "+f.Namespace+"-a")
	f.Must(hasCondition(set, set.Status.Conditions, "PlacementRolledOut=False/Progressing"))
	f.setFinalizers()
	f.awaitReplicaSet("Ready=True/Complete")
}

func TestLastCopyGoesOnlyOnRequest(t *testing.T) {
	f := runningOn(t, "a")
	uid, command := f.worksOfSet()["a"].UID, "berth rollout confirm-removal s -n "+f.Namespace
	refer := func(name string) {
		harness.Edit(f, "s", func(s *workv1alpha1.ManifestWorkReplicaSet) { s.Spec.PlacementRefs[0].Name = name })
	}
	p := f.plan(placementYAML(only("typo")))
	f.Must(harness.Equal("foretold", [][]string{p.targets(dryrun.Keeps), p.targets(dryrun.Removes)}, [][]string{{f.Namespace + "-a"}, nil}))
	for _, c := range []struct {
		misconfigure, fix func()
		reason            string
	}{
		{func() { f.place(only("typo")) }, func() { f.place(only("a")) }, "LastCopy"},
		{func() { refer("typo") }, func() { refer("p") }, "PlacementUndecided"},
		{func() { harness.Remove[clusterv1beta2.ManagedClusterSetBinding](f, "$ID-main") }, func() { f.bind("main") }, "LastCopy"},
	} {
		c.misconfigure()
		f.awaitReplicaSet("RemovalPending=True/"+c.reason, f.Namespace+"-a", command)
		f.Must(harness.Contains(f.Berth("status", "-n", f.Namespace).Succeeded(t), command))
		c.fix()
		f.awaitReplicaSet("Ready=True/Complete")
		f.Must(harness.Equal("the work", f.worksOfSet()["a"].UID, uid))
	}
	confirm := func() string { return f.Berth(strings.Fields(command)[1:]...).Succeeded(t) }
	f.Must(harness.Contains(confirm(), "nothing was changed"))
	f.Berth("rollout", "confirm-removal", "typo", "-n", f.Namespace).Refused(t, "there is no ManifestWorkReplicaSet typo")

	t.Log("a confirmation covers no later mistake")
	for range 2 {
		f.place(only("typo"))
		f.awaitReplicaSet("RemovalPending=True/LastCopy")
		f.Must(harness.Contains(confirm(), "is being removed"))
		f.awaitHolding("ConfigMap")
		f.place(only("a"))
		f.awaitHolding("ConfigMap", "a")
		f.reportOn("a", true)
	}
	f.place("numberOfClusters: 0")
	f.awaitHolding("ConfigMap")
}

const oneByOne = "type: Progressive, progressive: {maxConcurrency: 1}"

// haltedOnCanary has a set whose bad template has failed on the cluster a. The cluster b still has the good one.
func haltedOnCanary(t *testing.T, placement string) *fixture {
	t.Helper()
	f := rolloutFixture(t, placement, "a", "b")
	f.replicaSet("", mapManifest("m", `v: good, at: "${berth.cluster.name}"`))
	f.awaitHolding("good", "a", "b")
	f.reportOn("a", true)
	f.reportOn("b", true)
	f.awaitReplicaSet("Ready=True/Complete")
	f.replicaSet(oneByOne, mapManifest("m", "v: bad"))
	f.awaitHolding("bad", "a")
	f.reportOn("a", false)
	f.awaitReplicaSet("Stalled=True/RolloutHalted", "berth rollout resume s -n "+f.Namespace)
	return f
}

func TestHaltOutlastsItsCanary(t *testing.T) {
	f := haltedOnCanary(t, "numberOfClusters: 2")
	f.cluster("c", plainRecord)
	f.Berth("drain", f.Namespace+"-a", "--wait=false").Succeeded(t)
	f.awaitHolding(`"at":"`+f.Namespace+`-c","v":"good"`, "c")
	f.reportOn("c", true)
	f.awaitHolding("bad")
	harness.Remove[clusterv1.ManagedCluster](f, "$ID-a")
	harness.AwaitGone[clusterv1.ManagedCluster](f, "$ID-a")
	// The status then shows that the hub has looked again.
	f.replicaSet("type: Progressive, progressive: {maxConcurrency: 1, progressDeadline: 1h}", mapManifest("m", "v: bad"))
	f.awaitReplicaSet("Stalled=True/RolloutHalted", f.Namespace+"-a (so the test says)")
	f.Must(
		harness.Equal("good", f.holding("good"), []string{"b", "c"}),
		harness.Equal("explain", f.explainSet(), texts{"b": "Waiting", "c": "Waiting"}),
	)

	t.Log("a resumed rollout can halt again")
	f.Must(harness.Contains(f.Berth("rollout", "resume", "s", "-n", f.Namespace).Succeeded(t), "is resumed"))
	f.awaitHolding("bad", "b")
	f.reportOn("b", false)
	f.awaitReplicaSet("Stalled=True/RolloutHalted", f.Namespace+"-b")
	f.Must(harness.Equal("good", f.holding("good"), []string{"c"}))
	f.reportOn("b", true)
	f.awaitHolding("bad", "b", "c")
}

func TestAHaltIsResumedWhileATypoStallsTheSet(t *testing.T) {
	f := haltedOnCanary(t, "numberOfClusters: 2")
	f.Kubectl("annotate", "manifestworkreplicaset", "s", api.MoveOrderAnnotation+"=stopfirst")
	f.awaitReplicaSet("Stalled=True/InvalidSpec")
	f.Must(harness.Contains(f.Berth("rollout", "resume", "s", "-n", f.Namespace).Succeeded(t), "is resumed"))
	f.Kubectl("annotate", "manifestworkreplicaset", "s", api.MoveOrderAnnotation+"-")
	f.awaitHolding("bad", "a", "b")
}

func TestStopFirstNeverHasTwoCopies(t *testing.T) {
	f := runningOn(t, "a", "b")
	f.setFinalizers(workv1.ManifestWorkFinalizer)
	f.Kubectl("annotate", "manifestworkreplicaset", "s", api.MoveOrderAnnotation+"=stopfirst")
	f.awaitReplicaSet("Stalled=True/InvalidSpec", `"stopfirst": give start-first or stop-first`)
	f.place(only("b"))
	f.awaitReplicaSet("RemovalPending=True/InvalidSpec")
	f.Kubectl("annotate", "--overwrite", "manifestworkreplicaset", "s", api.MoveOrderAnnotation+"="+api.StopFirst)
	f.awaitReplicaSet("Ready=False/Progressing", "the old copy has to stop first", "being removed from "+f.Namespace+"-a")
	f.Must(harness.Equal("works", f.holding("ConfigMap"), []string{"a"}))
	f.setFinalizers()
	f.awaitHolding("ConfigMap", "b")
}

func TestSetReportsAWorkThatHasItsName(t *testing.T) {
	f := runningOn(t, "a")
	work := f.worksOfSet()["a"]
	there := f.in(work.Namespace)
	harness.Edit(there, work.Name, func(w *workv1.ManifestWork) { w.Labels, w.Annotations = nil, nil })
	hint := "berth.dev/work-set=" + f.Namespace + ".s"
	f.awaitReplicaSet("Ready=False/Error", work.Name+" exists and is not this set's", hint)
	there.Kubectl("annotate", "manifestwork", work.Name, hint)
	f.awaitHolding("ConfigMap", "a")
}

func TestWorkThatIsBeingImportedHoldsUpNoOtherCluster(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b")
	f.replicaSet("", mapManifest("m", "v: first"))
	f.awaitHolding("first", "a", "b")
	work := f.worksOfSet()["a"]
	f.in(work.Namespace).Kubectl("label", "manifestwork", work.Name, api.ImportingLabel+"=started")
	f.awaitReplicaSet("Ready=False/Error", work.Name+" is being imported")
	f.replicaSet("", mapManifest("m", "v: second"))
	f.awaitHolding("second", "b")
}
