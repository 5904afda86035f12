package bench

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

var ocm = flag.String("ocm", "", "the path of Open Cluster Management's placement binary, to measure it too")

const (
	regions      = 10
	perPlacement = 10
)

func BenchmarkPlacement(b *testing.B) {
	contenders := []contender{berth("--controllers=placement")}
	if *ocm != "" {
		contenders = append(contenders, contender{name: "ocm", start: func(b *testing.B, hub *harness.Hub) *harness.Process {
			return harness.MustStart(b, *ocm, "controller", "--kubeconfig", hub.Kubeconfig(), "--namespace=default", "--listen", freeAddress(b),
				"--disable-leader-election", "--kube-api-qps=5000", "--kube-api-burst=5000")
		}})
	}
	compare(b, contenders, func(b *testing.B, hub *harness.Hub, start func() *harness.Process) {
		f := newFleet(b, hub, 1000)
		f.decide(start)
		f.taint(100)
		f.updateStatuses(50)
		b.ReportMetric(peakMemoryMiB(b, f.controller), "MiB")
	})
}

// BenchmarkPlacementWrites makes the 3,000 writes of decide-s from a plain client, to show the API server's share.
func BenchmarkPlacementWrites(b *testing.B) {
	f := newFleet(b, harness.MustUp(b, b.TempDir(), "--controllers=none"), 1000)
	var placements clusterv1beta1.PlacementList
	c, ctx := f.hub.Client, b.Context()
	harness.Must(b, c.List(ctx, &placements))
	write := func(i int) error {
		p := &placements.Items[i]
		decision := &clusterv1beta1.PlacementDecision{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name + "-decision-1", Labels: map[string]string{
				clusterv1beta1.PlacementLabel: p.Name, clusterv1beta1.DecisionGroupNameLabel: "", clusterv1beta1.DecisionGroupIndexLabel: "0",
			}},
		}
		if err := errors.Join(controllerutil.SetControllerReference(p, decision, c.Scheme()), c.Create(ctx, decision)); err != nil {
			return err
		}
		for j := range perPlacement {
			decision.Status.Decisions = append(decision.Status.Decisions, clusterv1beta1.ClusterDecision{ClusterName: clusterNumbered(j).Name})
		}
		p.Status.DecisionGroups = []clusterv1beta1.DecisionGroupStatus{{Decisions: []string{decision.Name}, ClustersCount: perPlacement}}
		conditions := status.ConditionsOf(p, &p.Status.Conditions)
		conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, false, "Succeedconfigured", "valid")
		conditions.Set(clusterv1beta1.PlacementConditionSatisfied, true, "AllDecisionsScheduled", "all")
		return errors.Join(c.Status().Update(ctx, decision), c.Status().Update(ctx, p))
	}
	timed(b, "decide-s", func() { inParallel(b, f.size, write) })
	b.ReportMetric(0, "ns/op")
}

func BenchmarkPlacementAtScale(b *testing.B) {
	compare(b, []contender{berth("--controllers=placement")}, func(b *testing.B, hub *harness.Hub, start func() *harness.Process) {
		f := newFleet(b, hub, 10000)
		f.decide(start)
		f.taint(1)
		b.ReportMetric(peakMemoryMiB(b, f.controller), "MiB")
	})
}

// fleet has as many Placements as clusters. Number i of each is in region i mod 10.
type fleet struct {
	*testing.B

	hub  *harness.Hub
	size int
	// tainted counts the first clusters, which have a taint.
	tainted    int
	controller *harness.Process
}

func clusterNumbered(i int) *clusterv1.ManagedCluster {
	return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("c%05d", i), Labels: map[string]string{"region": fmt.Sprint(i % regions), clusterv1beta2.ClusterSetLabel: "all"},
	}}
}

func newFleet(b *testing.B, hub *harness.Hub, size int) *fleet {
	create := func(object client.Object) error { return hub.Client.Create(b.Context(), object) }
	harness.Must(b,
		create(&clusterv1beta2.ManagedClusterSet{ObjectMeta: metav1.ObjectMeta{Name: "all"}}),
		create(&clusterv1beta2.ManagedClusterSetBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"}, Spec: clusterv1beta2.ManagedClusterSetBindingSpec{ClusterSet: "all"},
		}))
	inParallel(b, size, func(i int) error { return create(clusterNumbered(i)) })
	inParallel(b, size, func(i int) error {
		return create(&clusterv1beta1.Placement{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("p%05d", i)},
			Spec: clusterv1beta1.PlacementSpec{
				NumberOfClusters: new(int32(perPlacement)),
				Predicates: []clusterv1beta1.ClusterPredicate{{RequiredClusterSelector: clusterv1beta1.ClusterSelector{
					LabelSelector: metav1.LabelSelector{MatchLabels: map[string]string{"region": fmt.Sprint(i % regions)}},
				}}},
			},
		})
	})
	awaitIdle(b, hub.Process)
	return &fleet{B: b, hub: hub, size: size}
}

// isRight checks that a decision has ten different clusters of its Placement's region, none of them tainted.
func isRight(decision *clusterv1beta1.PlacementDecision, tainted int) bool {
	var own int
	_, _ = fmt.Sscanf(decision.Name, "p%d", &own)
	numbers := map[int]bool{}
	for _, cluster := range decision.Status.Decisions {
		var number int
		if _, err := fmt.Sscanf(cluster.ClusterName, "c%d", &number); err != nil || number%regions != own%regions || number < tainted {
			return false
		}
		numbers[number] = true
	}
	return len(numbers) == perPlacement && len(decision.Status.Decisions) == perPlacement
}

func (f *fleet) followDecisions(tainted int) func() error {
	return follow(f.B, f.hub, &clusterv1beta1.PlacementDecisionList{}, f.size,
		func(d *clusterv1beta1.PlacementDecision) bool { return isRight(d, tainted) })
}

// decisions returns the settled decisions, and checks them once more.
func (f *fleet) decisions(tainted int) []clusterv1beta1.PlacementDecision {
	awaitIdle(f.B, f.controller)
	var list clusterv1beta1.PlacementDecisionList
	harness.Must(f, f.hub.Client.List(f.Context(), &list))
	isWrong := func(d clusterv1beta1.PlacementDecision) bool { return !isRight(&d, tainted) }
	if len(list.Items) != f.size || slices.ContainsFunc(list.Items, isWrong) {
		f.Fatal("the decisions did not stay right")
	}
	return list.Items
}

func (f *fleet) decide(start func() *harness.Process) {
	satisfied := follow(f.B, f.hub, &clusterv1beta1.PlacementList{}, f.size, func(p *clusterv1beta1.Placement) bool {
		return p.Status.NumberOfSelectedClusters == perPlacement &&
			meta.IsStatusConditionTrue(p.Status.Conditions, clusterv1beta1.PlacementConditionSatisfied)
	})
	decided, hubCPU := f.followDecisions(0), f.hub.CPUTime()
	timed(f.B, "decide-s", func() { f.controller = start() }, satisfied, decided)
	f.ReportMetric((f.hub.CPUTime() - hubCPU).Seconds(), "decide-hub-cpu-s")
	f.ReportMetric(f.controller.CPUTime().Seconds(), "decide-cpu-s")
	uses, busiest := map[string]int{}, 0
	for _, decision := range f.decisions(0) {
		for _, cluster := range decision.Status.Decisions {
			uses[cluster.ClusterName]++
			busiest = max(busiest, uses[cluster.ClusterName])
		}
	}
	if busiest > perPlacement+1 {
		f.Fatalf("one cluster has %d Placements, and Balance should give each %d", busiest, perPlacement)
	}
}

// taint includes the time to write the taints.
func (f *fleet) taint(count int) {
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"taints":[{"key":"down","effect":"NoSelect","timeAdded":%q}]}}`, time.Now().UTC().Format(time.RFC3339)))
	moved := f.followDecisions(count)
	awaitIdle(f.B, f.hub.Process)
	timed(f.B, "taint-s", func() {
		inParallel(f.B, count, func(i int) error { return f.hub.Client.Patch(f.Context(), clusterNumbered(i), patch) })
	}, moved)
	f.decisions(count)
	f.tainted = count
}

func (f *fleet) updateStatuses(count int) {
	before, cpu := f.decisions(f.tainted), f.controller.CPUTime()
	for i := range count {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"capacity":{"cpu":"99"},"allocatable":{"cpu":"%d"}}}`, i+1))
		harness.Must(f, f.hub.Client.Status().Patch(f.Context(), clusterNumbered(f.size-1-i), patch))
		// Agents report at their own times, not all at once.
		time.Sleep(100 * time.Millisecond)
	}
	after := f.decisions(f.tainted)
	f.ReportMetric((f.controller.CPUTime() - cpu).Seconds(), "status-cpu-s")
	for i := range after {
		if !slices.Equal(after[i].Status.Decisions, before[i].Status.Decisions) {
			f.Fatal("a status update changed", after[i].Name)
		}
	}
}
