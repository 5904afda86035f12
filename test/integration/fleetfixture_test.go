package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/test/harness"
)

const sharedCluster = "paris"

// sharedMember is an API server that has joined the fleet's hub, with its agent running.
var sharedMember = sync.OnceValues(func() (*harness.Hub, error) {
	hub, err := fleetHub()
	if err != nil {
		return nil, err
	}
	member, err := sharedHub("member")
	if err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"join", "--kubeconfig", member.Kubeconfig(), "--hub", hub.Kubeconfig(), "--name", sharedCluster, "--label=shared=member"},
		{"agent", "--kubeconfig", member.Kubeconfig()},
		{"accept", sharedCluster, "--kubeconfig", hub.Kubeconfig(), "--timeout=1m"},
	} {
		p, err := harness.Start(harness.Command(member.Dir, harness.Berth(), args...))
		if err != nil {
			return nil, err
		} else if args[0] == "agent" {
			member.Controllers = p
		} else if p.Wait() != 0 {
			return nil, errors.New(p.Stderr.String() + member.Controllers.Stdout.String())
		}
	}
	return member, nil
})

// workFixture sends works to one member.
type workFixture struct {
	// onHub is the cluster's namespace on the hub, and there the test's namespace on the member.
	onHub, onMember *fixture
}

// in is the same test in another namespace.
func (f *fixture) in(namespace string) *fixture {
	other := newFixture(f.T, f.Hub, namespace)
	f.Cleanup(other.tearDown)
	return other
}

func deliveryFixture(t *testing.T) workFixture {
	t.Helper()
	t.Parallel()
	there := setUp(t, sharedMember)
	hub, _ := fleetHub()
	return workFixture{newFixture(t, hub, "").in(sharedCluster), there}
}

func (c workFixture) name(work string) string { return c.onMember.Namespace + "-" + work }

// send takes more of the work's spec, and its manifests. $ID is the namespace on the member.
func (c workFixture) send(work, spec string, manifests ...string) {
	c.onHub.Helper()
	c.onHub.Must(c.onHub.tryApply(c.onMember.Expand(fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork,
  metadata: {name: %s},
  spec: {workload: {manifests: [%s]}, %s}}`, c.name(work), strings.Join(manifests, ",\n"), spec))))
}

func (c workFixture) await(work, condition string, messageParts ...string) *workv1.ManifestWork {
	c.onHub.Helper()
	return harness.Await(c.onHub, c.name(work), func(w *workv1.ManifestWork) error {
		return hasCondition(w, w.Status.Conditions, condition, messageParts...)
	})
}

// withdraw returns when the agent is done with the work.
func (c workFixture) withdraw(work string) {
	c.onHub.Helper()
	harness.Remove[workv1.ManifestWork](c.onHub, c.name(work))
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name(work))
}

const (
	workApplied  = "Applied=True/AppliedManifestWorkComplete"
	workRefused  = "Applied=False/AppliedManifestWorkFailed"
	workReady    = "Progressing=False/Completed"
	workUnderWay = "Progressing=True/Applying"
)

func mapManifest(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $ID}, data: {%s}}", name, data)
}

func webManifest(kind, image string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web, namespace: $ID},
  spec: {replicas: %d, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: %s}]}}}}`, kind, replicas, image)
}

func configFor(group, resource, name, settings string) string {
	return fmt.Sprintf(`{resourceIdentifier: {group: "%s", resource: %s, namespace: $ID, name: "%s"}, %s}`, group, resource, name, settings)
}

func (f *fixture) awaitData(name string, want map[string]string) *corev1.ConfigMap {
	f.Helper()
	return harness.Await(f, name, func(c *corev1.ConfigMap) error { return harness.Equal("data of "+name, c.Data, want) })
}

// configMaps lists those of the fixture's namespace.
func (f *fixture) configMaps() []string {
	f.Helper()
	return strings.Fields(strings.ReplaceAll(f.Kubectl("get", "configmaps", "-o", "name"), "configmap/", ""))
}

func (f *fixture) awaitCluster(name, condition string, messageParts ...string) *clusterv1.ManagedCluster {
	f.Helper()
	return harness.Await(f, name, func(c *clusterv1.ManagedCluster) error {
		conditions := slices.Clone(c.Status.Conditions)
		// A taint raises the generation, and does not outdate the condition that caused it.
		for i := range conditions {
			conditions[i].ObservedGeneration = c.Generation
		}
		return hasCondition(c, conditions, condition, messageParts...)
	})
}

func (f *fixture) awaitTaints(name string, want ...string) {
	f.Helper()
	harness.Await(f, name, func(c *clusterv1.ManagedCluster) error {
		var keys []string
		for _, taint := range c.Spec.Taints {
			keys = append(keys, taint.Key)
		}
		return harness.Equal("taints of "+name, keys, want)
	})
}

func (f *fixture) awaitReplicaSet(condition string, messageParts ...string) *workv1alpha1.ManifestWorkReplicaSet {
	f.Helper()
	return harness.Await(f, "s", func(s *workv1alpha1.ManifestWorkReplicaSet) error {
		return hasCondition(s, s.Status.Conditions, condition, messageParts...)
	})
}

// replicaSet creates or edits the set s, for the Placement p.
func (f *fixture) replicaSet(strategy string, manifests ...string) {
	f.Helper()
	f.Must(f.tryApply(fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1alpha1, kind: ManifestWorkReplicaSet, metadata: {name: s},
  spec: {placementRefs: [{name: p, rolloutStrategy: {%s}}], manifestWorkTemplate: {workload: {manifests: [%s]}}}}`,
		strategy, strings.Join(manifests, ",\n"))))
}
