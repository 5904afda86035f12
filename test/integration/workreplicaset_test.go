package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

func plainRecord(c *clusterv1.ManagedCluster) {
	c.Annotations, c.Spec.HubAcceptsClient = texts{api.InventoryOnlyAnnotation: "true"}, true
}

// rolloutFixture has clusters with no agents, so that the test decides what each reports, and when.
func rolloutFixture(t *testing.T, placement string, clusters ...string) *fixture {
	t.Helper()
	t.Parallel()
	f := setUp(t, fleetHub)
	f.boundSet("main", "")
	for _, name := range clusters {
		f.cluster(name, plainRecord, label("name", name))
	}
	f.place(placement)
	harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		return harness.Equal("chosen", int(p.Status.NumberOfSelectedClusters), len(clusters))
	})
	return f
}

// worksOfSet has them by cluster, without $ID-.
func (f *fixture) worksOfSet() map[string]*workv1.ManifestWork {
	f.Helper()
	var list workv1.ManifestWorkList
	ofSet := client.MatchingLabels{workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey: f.Namespace + ".s"}
	f.Must(f.Hub.Client.List(f.Context(), &list, ofSet))
	works := map[string]*workv1.ManifestWork{}
	for _, work := range kube.Pointers(list.Items) {
		works[strings.TrimPrefix(work.Namespace, f.Namespace+"-")] = work
	}
	return works
}

func (f *fixture) holding(text string) (clusters []string) {
	f.Helper()
	for cluster, work := range f.worksOfSet() {
		if strings.Contains(string(work.Spec.Workload.Manifests[0].Raw), text) {
			clusters = append(clusters, cluster)
		}
	}
	slices.Sort(clusters)
	return clusters
}

func (f *fixture) awaitHolding(text string, clusters ...string) {
	f.Helper()
	f.Eventually(func() error { return harness.Equal("clusters with "+text, f.holding(text), clusters) })
}

func (f *fixture) reportOn(cluster string, ready bool) {
	f.Helper()
	f.Eventually(func() error {
		work := f.worksOfSet()[cluster]
		return kube.UpdateStatus(f.Context(), f.Hub.Client, work, func() {
			conditions := status.ConditionsOf(work, &work.Status.Conditions)
			for conditionType, holds := range map[string]bool{"Applied": true, "Available": true, "Progressing": !ready, "Degraded": !ready} {
				conditions.Set(conditionType, holds, "Test", "so the test says")
			}
		})
	})
}

func TestUpdateIsPacedLikeTheFirstRollout(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b", "c")
	for _, version := range []string{"first", "second"} {
		f.replicaSet("type: Progressive, progressive: {maxConcurrency: 2}", mapManifest("m", "v: "+version))
		f.awaitReplicaSet("Ready=False/Progressing", "ready on 0 of 3", "-a (its agent has not reported)", "-b (its agent")
		f.Must(harness.Equal("started", f.holding(version), []string{"a", "b"}))
		f.reportOn("b", true)
		f.awaitHolding(version, "a", "b", "c")
		f.reportOn("a", true)
		f.reportOn("c", true)
		set := f.awaitReplicaSet("PlacementRolledOut=True/Complete")
		wantSummary := workv1alpha1.ManifestWorkReplicaSetSummary{DesiredTotal: 3, Total: 3, Updated: 3, Applied: 3, Available: 3}
		f.Must(
			harness.Equal("summary", set.Status.Summary, wantSummary),
			hasCondition(set, set.Status.Conditions, "ManifestworkApplied=True/AsExpected"),
			hasCondition(set, set.Status.Conditions, "PlacementVerified=True/AsExpected"),
		)
	}
}

func TestRolloutHaltsWhenItsBudgetIsSpent(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b", "c")
	f.replicaSet("type: Progressive, progressive: {maxConcurrency: 1, maxFailures: 1}", mapManifest("m", "v: bad"))
	f.awaitHolding("bad", "a")
	f.reportOn("a", false)
	f.awaitHolding("bad", "a", "b")
	f.replicaSet("type: Progressive, progressive: {maxConcurrency: 1, maxFailures: 1, progressDeadline: 1s}", mapManifest("m", "v: bad"))
	f.awaitReplicaSet("Stalled=True/RolloutHalted", "2 clusters failed, and 1 may", "so the test says", "not ready after 1s")
	f.Must(harness.Equal("started", f.holding("bad"), []string{"a", "b"}))
	f.awaitEventsAbout("s", "RolloutStarted", "RolloutHalted")
	f.replicaSet("type: Progressive, progressive: {maxConcurrency: 1}", mapManifest("m", "v: good"))
	f.awaitHolding("good", "a")
}

func TestCanaryGroupGoesFirstAndSoaks(t *testing.T) {
	f := rolloutFixture(t,
		"decisionStrategy: {groupStrategy: {decisionGroups: [{groupName: rest, groupClusterSelector: {labelSelector: {matchLabels: {name: a}}}},"+
			"{groupName: canary, groupClusterSelector: {labelSelector: {matchLabels: {name: z}}}}]}}", "a", "b", "z")
	const strategy = "type: ProgressivePerGroup, progressivePerGroup: {minSuccessTime: 2s, mandatoryDecisionGroups: [{groupName: %s}]}"
	f.replicaSet(fmt.Sprintf(strategy, "canry"), mapManifest("m", "v: new"))
	f.awaitReplicaSet("Stalled=True/InvalidSpec", `no decision group "canry"`)
	f.Must(harness.Equal("started", f.holding("new"), nil))
	f.replicaSet(fmt.Sprintf(strategy, "canary"), mapManifest("m", "v: new"))
	f.awaitHolding("new", "z")
	reported := time.Now()
	f.reportOn("z", true)
	f.awaitHolding("new", "a", "z")
	f.Must(harness.Equal("it soaked", time.Since(reported) >= 2*time.Second, true))
}

func TestTemplateUsesTheClustersNameAndLabels(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b")
	f.Kubectl("label", "managedcluster", f.Namespace+"-a", "example.com/zone=north")
	f.replicaSet("", `{apiVersion: v1, kind: ConfigMap, metadata: {name: m, labels: {zone: "${berth.cluster.labels.example.com/zone}"}},
  data: {at: "${berth.cluster.name}"}}`)
	f.awaitHolding(`"at":"`+f.Namespace+`-a"`, "a")
	f.reportOn("a", true)
	f.awaitReplicaSet("Ready=False/ClustersFailed", "-b (it has no label example.com/zone")
	f.Kubectl("label", "--overwrite", "managedcluster", f.Namespace+"-a", f.Namespace+"-b", "example.com/zone=south")
	f.awaitHolding(`"zone":"south"`, "a", "b")

	work := f.worksOfSet()["a"]
	harness.Edit(f.in(work.Namespace), work.Name, func(w *workv1.ManifestWork) {
		w.Spec.Workload.Manifests[0].Raw = []byte(`{"apiVersion":"v1","kind":"Edited"}`)
	})
	f.awaitHolding(`"zone":"south"`, "a", "b")
}

func TestWorksFollowDecisionsAndOutlastTheirPlacement(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b")
	f.replicaSet("", mapManifest("m", ""), volumeClaimYAML)
	f.awaitHolding("ConfigMap", "a", "b")
	f.Must(harness.Equal("what another agent is told to leave", f.worksOfSet()["a"].Spec.DeleteOption.SelectivelyOrphan.OrphaningRules,
		[]workv1.OrphaningRule{{Resource: "persistentvolumeclaims", Namespace: f.Namespace, Name: "disk"}}))
	uid := f.worksOfSet()["b"].UID

	harness.Remove[clusterv1beta1.Placement](f, "p")
	f.awaitReplicaSet("PlacementVerified=False/PlacementDecisionNotFound", "does not exist")
	f.Must(harness.Equal("works", f.holding("ConfigMap"), []string{"a", "b"}))
	f.place("predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {name: b}}}}]")
	f.awaitHolding("ConfigMap", "b")
	work := f.worksOfSet()["b"]
	f.Must(harness.Equal("UID", work.UID, uid))

	harness.Edit(f.in(work.Namespace), work.Name, func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	harness.Edit(f, "s", func(s *workv1alpha1.ManifestWorkReplicaSet) { s.Spec.CascadeDeletionPolicy = workv1alpha1.Foreground })
	harness.Remove[workv1alpha1.ManifestWorkReplicaSet](f, "s")
	f.awaitReplicaSet("Ready=False/Deleting", f.Namespace+"-b")
	harness.Edit(f.in(work.Namespace), work.Name, func(w *workv1.ManifestWork) { w.Finalizers = nil })
	harness.AwaitGone[workv1alpha1.ManifestWorkReplicaSet](f, "s")
}

func TestSafetyDoesNotWaitForAClustersTurn(t *testing.T) {
	f := rolloutFixture(t, "", "a", "b")
	const set = `{apiVersion: work.open-cluster-management.io/v1alpha1, kind: ManifestWorkReplicaSet, metadata: {name: s},
  spec: {placementRefs: [%s], manifestWorkTemplate: {workload: {manifests: [%s]}, %s}}}`
	f.apply(set, "{name: later}, {name: p}", mapManifest("m", ""), "")
	f.awaitReplicaSet("Ready=False/PlacementDecisionNotFound", "later does not exist")
	f.Must(harness.Equal("started at the second Placement's pace", f.holding("ConfigMap"), nil))
	f.apply(set, "{name: p}", mapManifest("m", ""), "")
	f.awaitHolding("ConfigMap", "a", "b")
	work := f.worksOfSet()["b"]
	harness.Edit(f.in(work.Namespace), work.Name, func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	f.apply(set, "{name: p, rolloutStrategy: {type: Progressive, progressive: {maxConcurrency: 1}}}", mapManifest("m", ""),
		"deleteOption: {propagationPolicy: Orphan}")
	harness.Remove[workv1alpha1.ManifestWorkReplicaSet](f, "s")
	harness.AwaitGone[workv1alpha1.ManifestWorkReplicaSet](f, "s")
	got := f.worksOfSet()["b"].Spec.DeleteOption
	f.Must(harness.Equal("its last word", got, &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}))
}

func TestDrainRemovesWorkOnlyOnceItRunsElsewhere(t *testing.T) {
	f := rolloutFixture(t, "numberOfClusters: 1", "a")
	f.cluster("b", plainRecord)
	f.replicaSet("", mapManifest("m", ""), volumeClaimYAML)
	f.awaitHolding("ConfigMap", "a")
	f.Must(harness.Contains(f.Berth("drain", f.Namespace+"-a", "--wait=false").Succeeded(t), "Data does not move"))
	f.awaitHolding("ConfigMap", "a", "b")
	f.awaitCluster("$ID-a", "Drained=False/MovingWork", "must first be ready elsewhere")

	f.Kubectl("annotate", "manifestworkreplicaset", "s", api.DeleteDataAnnotation+"=true")
	f.awaitCluster("$ID-a", "Drained=False/DrainRefused", "would delete PersistentVolumeClaim")
	f.reportOn("b", true)
	f.awaitReplicaSet("Ready=False/RemovalPending", "ready on 1 of 1", "-a (the drain of the cluster is refused)")
	f.Must(
		harness.Equal("works", f.holding("ConfigMap"), []string{"a", "b"}),
		harness.Contains(f.Berth("drain", f.Namespace+"-a", "--force").Succeeded(t), "is drained"),
		harness.Equal("works", f.holding("ConfigMap"), []string{"b"}),
		harness.Contains(f.Berth("undrain", f.Namespace+"-a").Succeeded(t), "is back"),
	)
	f.awaitTaints("$ID-a")
	f.awaitReplicaSet("Ready=True/Complete")
}
