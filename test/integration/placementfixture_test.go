package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

// placementFixture has the set $ID-main, bound in its namespace.
func placementFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := setUp(t, fullHub)
	f.boundSet("main", "")
	return f
}

// set takes the content of a labelSelector, or nothing for a set by exclusive label.
func (f *fixture) set(name, selector string) {
	f.Helper()
	if selector != "" {
		selector = "clusterSelector: {selectorType: LabelSelector, labelSelector: " + selector + "}"
	}
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSet,
		metadata: {name: $ID-%s}, spec: {%s}}`, name, selector)
}

func (f *fixture) bind(name string) {
	f.Helper()
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
		metadata: {name: $ID-%s}, spec: {clusterSet: $ID-%[1]s}}`, name)
}

func (f *fixture) boundSet(name, selector string) {
	f.Helper()
	f.set(name, selector)
	f.bind(name)
}

type clusterOption func(*clusterv1.ManagedCluster)

func label(key, value string) clusterOption {
	return func(c *clusterv1.ManagedCluster) { c.Labels[key] = value }
}

func clusterClaim(name, value string) clusterOption {
	return func(c *clusterv1.ManagedCluster) {
		c.Status.ClusterClaims = append(c.Status.ClusterClaims, clusterv1.ManagedClusterClaim{Name: name, Value: value})
	}
}

func taint(key string, effect clusterv1.TaintEffect, added metav1.Time) clusterOption {
	return func(c *clusterv1.ManagedCluster) {
		c.Spec.Taints = append(c.Spec.Taints, clusterv1.Taint{Key: key, Effect: effect, TimeAdded: added})
	}
}

func (f *fixture) inSet(name string) clusterOption {
	return label(clusterv1beta2.ClusterSetLabel, f.Namespace+"-"+name)
}

// cluster creates $ID-NAME, in the main set unless an option moves it.
func (f *fixture) cluster(name string, options ...clusterOption) {
	f.Helper()
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace + "-" + name, Labels: map[string]string{}}}
	for _, option := range append([]clusterOption{f.inSet("main")}, options...) {
		option(cluster)
	}
	status := cluster.Status
	f.create(cluster)
	f.Must(kube.UpdateStatus(f.Context(), f.Hub.Client, cluster, func() { cluster.Status = status }))
}

// clusters creates PREFIX000 and onwards.
func (f *fixture) clusters(prefix string, count int, options ...clusterOption) {
	f.Helper()
	for i := range count {
		f.cluster(fmt.Sprintf("%s%03d", prefix, i), options...)
	}
}

func namedPlacementYAML(name, spec string) string {
	return "{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

func placementYAML(spec string) string { return namedPlacementYAML("p", spec) }

// place creates or edits the Placement p.
func (f *fixture) place(spec string) {
	f.Helper()
	f.Must(f.tryApply(placementYAML(spec)))
}

func (f *fixture) decisions(placement string) []*clusterv1beta1.PlacementDecision {
	f.Helper()
	var list clusterv1beta1.PlacementDecisionList
	f.Must(f.Hub.Client.List(f.Context(), &list, client.InNamespace(f.Namespace),
		client.MatchingLabels{clusterv1beta1.PlacementLabel: placement}))
	return kube.Pointers(list.Items)
}

// decided lists the clusters of each page, without $ID-.
func (f *fixture) decided(placement string) (names [][]string) {
	f.Helper()
	for i, page := range decisions.Read(f.decisions(placement)) {
		names = append(names, []string{})
		for _, cluster := range page.Clusters {
			names[i] = append(names[i], cluster.ClusterName[len(f.Namespace)+1:])
		}
	}
	return names
}

func (f *fixture) awaitDecided(placement string, names ...string) {
	f.Helper()
	f.Eventually(func() error { return harness.Equal("decisions", f.decided(placement), [][]string{names}) })
}

// awaitCount waits until p's status and decisions agree on the count, with the reason for PlacementSatisfied.
func (f *fixture) awaitCount(count int, reason string, messageParts ...string) *clusterv1beta1.Placement {
	f.Helper()
	status := "False/"
	if reason == satisfied {
		status = "True/"
	}
	return harness.Await(f, "p", func(p *clusterv1beta1.Placement) error {
		decided := f.decided("p")
		return errors.Join(
			hasCondition(p, p.Status.Conditions, "PlacementSatisfied="+status+reason, messageParts...),
			harness.Equal("numberOfSelectedClusters", int(p.Status.NumberOfSelectedClusters), count),
			harness.Equal("decided clusters", len(slices.Concat(decided...)), count),
			harness.Equal("decisions", len(decided), max((count+99)/100, 1)),
		)
	})
}

const (
	satisfied  = "AllDecisionsScheduled"
	notAll     = "NotAllDecisionsScheduled"
	noMatch    = "NoManagedClusterMatched"
	noBindings = "NoManagedClusterSetBindings"
	setsEmpty  = "AllManagedClusterSetsEmpty"
)
