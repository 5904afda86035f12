package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

func reportSpread(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, name+"-worst-ms")
}

// BenchmarkDelivery times new works, and the repair of their objects, with a real agent and member.
func BenchmarkDelivery(b *testing.B) {
	hub, member := harness.MustUp(b, b.TempDir()), harness.MustUp(b, b.TempDir(), "--controllers=none")
	harness.MustRun(b, harness.Berth(), "join", "--kubeconfig", member.Kubeconfig(), "--hub", hub.Kubeconfig(), "--name", "paris")
	process := harness.MustStart(b, harness.Berth(), "agent", "--kubeconfig", member.Kubeconfig())
	harness.MustRun(b, harness.Berth(), "accept", "paris", "--kubeconfig", hub.Kubeconfig())
	awaitIdle(b, hub.Process)
	var existing corev1.ConfigMapList
	harness.Must(b, member.Client.List(b.Context(), &existing))
	changes := member.Watch(b, &existing)
	until := func(name string, act func()) time.Duration {
		start := time.Now()
		act()
		for event := range changes.ResultChan() {
			if found := event.Object.(*corev1.ConfigMap); found.Name == name && found.Data["value"] == name {
				return time.Since(start)
			}
		}
		b.Fatal("the watch ended")
		return 0
	}
	var deliveries, repairs []time.Duration
	for i := range 200 {
		name := fmt.Sprint("w", i)
		deliveries = append(deliveries, until(name, func() {
			hub.MustApply(b, fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork,
  metadata: {name: %s, namespace: paris},
  spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {value: %[1]s}}]}}}`, name))
		}))
		repairs = append(repairs, until(name, func() {
			member.MustApply(b, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: drifted}}", name))
		}))
	}
	reportSpread(b, "delivery", deliveries)
	reportSpread(b, "repair", repairs)
	b.ReportMetric(peakMemoryMiB(b, process), "agent-MiB")
	b.ReportMetric(0, "ns/op")
}

// simulatedAgent has its own certificate and connection, and makes an agent's requests. It applies nothing.
type simulatedAgent struct {
	*harness.Identity

	// received counts the works that have arrived with the cluster's own name in them.
	received *atomic.Int32
}

func (a simulatedAgent) run(ctx context.Context) {
	ownCluster := client.MatchingFields{"metadata.name": a.Cluster}
	a.follow(ctx, &clusterv1.ManagedCluster{}, &clusterv1.ManagedClusterList{}, ownCluster, func(object client.Object) {
		conditions := status.ConditionsOf(object, &object.(*clusterv1.ManagedCluster).Status.Conditions)
		conditions.Set(clusterv1.ManagedClusterConditionJoined, true, "ManagedClusterJoined", "")
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, "ManagedClusterAvailable", "")
	})
	var generation int64
	a.follow(ctx, &workv1.ManifestWork{}, &workv1.ManifestWorkList{}, client.InNamespace(a.Cluster), func(object client.Object) {
		work := object.(*workv1.ManifestWork)
		expanded := fmt.Sprintf(`"%s-%d"`, a.Cluster, work.Generation)
		if work.Generation > generation && strings.Contains(string(work.Spec.Workload.Manifests[0].Raw), expanded) {
			generation = work.Generation
			a.received.Add(1)
		}
		for _, condition := range []string{workv1.WorkApplied, workv1.WorkAvailable, workv1.WorkProgressing, workv1.WorkDegraded} {
			isTrue := condition == workv1.WorkApplied || condition == workv1.WorkAvailable
			status.ConditionsOf(work, &work.Status.Conditions).Set(condition, isTrue, "Simulated", "")
		}
		work.Status.ResourceStatus.Manifests = []workv1.ManifestCondition{
			{ResourceMeta: workv1.ManifestResourceMeta{Kind: "ConfigMap"}, Conditions: work.Status.Conditions},
		}
	})
	period := protocol.LeasePeriod(&clusterv1.ManagedCluster{})
	for next := rand.N(period); ; next = period * 19 / 20 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(next):
			// A miss shows in the end, as a cluster that is not available.
			_ = agent.RenewLease(ctx, a.Client, a.Cluster, time.Now())
		}
	}
}

// follow writes the status that report gives each version of an object.
func (a simulatedAgent) follow(
	ctx context.Context,
	kind client.Object,
	list client.ObjectList,
	own client.ListOption,
	report func(client.Object),
) {
	changed := func(cached any) {
		object := cached.(client.Object).DeepCopyObject().(client.Object)
		// A lost race brings another version.
		_ = kube.UpdateStatus(ctx, a.Client, object, func() { report(object) })
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind, Handler: cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
				found := list.DeepCopyObject().(client.ObjectList)
				return found, a.Client.List(ctx, found, own, &client.ListOptions{Raw: &raw})
			},
			WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
				return a.Client.Watch(ctx, list, own, &client.ListOptions{Raw: &raw})
			},
		},
	})
	go informer.RunWithContext(ctx)
}

// BenchmarkAgents has 500 simulated agents on one berth up, with all its controllers.
func BenchmarkAgents(b *testing.B) {
	const clusters = 500
	hub, ctx := harness.MustUp(b, b.TempDir()), b.Context()
	var received atomic.Int32
	hub.MustApply(b, `{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: global},
  spec: {clusterSet: global}}`,
		"{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: all}, spec: {}}")
	allChosen := func(p *clusterv1beta1.Placement) bool { return p.Status.NumberOfSelectedClusters == clusters }
	timed(b, "join-s", func() {
		inParallel(b, clusters, func(i int) error {
			identity, err := hub.Invite(ctx, fmt.Sprintf("c%03d", i), nil, 0)
			if err == nil {
				err = hub.Admit(ctx, identity)
			}
			if err == nil {
				go simulatedAgent{identity, &received}.run(ctx)
			}
			return err
		})
	}, follow(b, hub, &clusterv1beta1.PlacementList{}, 1, allChosen))
	// Each agent's first renewal sets a condition.
	time.Sleep(time.Minute + 10*time.Second)

	for round, name := range []string{"first", "update"} {
		isReady := func(set *workv1alpha1.ManifestWorkReplicaSet) bool {
			ready := status.ConditionsOf(set, &set.Status.Conditions).Current(api.ConditionReady)
			return int(set.Generation) == round+1 && ready != nil && ready.Status == metav1.ConditionTrue && set.Status.Summary.Applied == clusters
		}
		ready, start := follow(b, hub, &workv1alpha1.ManifestWorkReplicaSetList{}, 1, isReady), time.Now()
		timed(b, name+"-ready-s", func() {
			hub.MustApply(b, fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1alpha1, kind: ManifestWorkReplicaSet, metadata: {name: s},
  spec: {placementRefs: [{name: all}],
  manifestWorkTemplate: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: m},
    data: {at: "${berth.cluster.name}-%d", more: %s}}]}}}}`, round+1, strings.Repeat("x", 2000)))
			for ; int(received.Load()) < clusters*(round+1); time.Sleep(10 * time.Millisecond) {
				if time.Since(start) > harness.Timeout {
					b.Fatal("works that arrived:", received.Load())
				}
			}
			b.ReportMetric(time.Since(start).Seconds(), name+"-arrived-s")
		}, ready)
	}

	const idle = 2 * time.Minute
	before := hub.CPUTime()
	time.Sleep(idle)
	b.ReportMetric(float64(hub.CPUTime()-before)/float64(idle), "idle-cores")
	b.ReportMetric(peakMemoryMiB(b, hub.Process), "hub-MiB")
	harness.Must(b,
		follow(b, hub, &clusterv1.ManagedClusterList{}, clusters, protocol.IsAvailable)(),
		follow(b, hub, &clusterv1beta1.PlacementList{}, 1, allChosen)(),
	)
	b.ReportMetric(0, "ns/op")
}
