// Package protocol holds what the hub and its agents must agree on: the agents' identities and rights,
// the names of the objects that they share, and the annotations by which the hub steers a move. Most names are Open Cluster Management's.
package protocol

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
)

const (
	// LeaseName is the Lease, in the cluster's namespace, that its agent renews.
	LeaseName = "managed-cluster-lease"
	// BootstrapServiceAccount is the ServiceAccount, in that namespace, with whose token an agent asks for its first certificate.
	BootstrapServiceAccount = "berth-join"
	// PolicyName is one of the admission policies that keep members within their rights.
	PolicyName = "berth-fleet-clusters"

	defaultLeasePeriod = time.Minute
	// maxLeaseSeconds keeps a multiple of the period from overflowing a time.Duration.
	maxLeaseSeconds = 1 << 24
)

// CheckName refuses a name that cannot be a member's.
func CheckName(cluster string) error {
	switch {
	case len(validation.IsDNS1123Label(cluster)) > 0:
		return fmt.Errorf(
			"%q cannot name a cluster, since it also names a namespace: use up to 63 lower-case letters, digits and hyphens", cluster)
	case cluster == allClusters:
		return fmt.Errorf("%q cannot name a cluster, since it is the group of all agents: choose another name", cluster)
	}
	return nil
}

// LeasePeriod is how often the cluster's agent renews its lease.
func LeasePeriod(cluster *clusterv1.ManagedCluster) time.Duration {
	if seconds := cluster.Spec.LeaseDurationSeconds; seconds > 0 {
		return time.Duration(min(seconds, maxLeaseSeconds)) * time.Second
	}
	return defaultLeasePeriod
}

// HasOwnAgent reports whether the cluster was joined by berth join.
func HasOwnAgent(cluster metav1.Object) bool {
	return strings.HasPrefix(cluster.GetAnnotations()[api.AgentAnnotation], ownAgentPrefix)
}

// IsHeld reports whether the cluster must keep what it has, because the hub came from a snapshot.
func IsHeld(cluster metav1.Object) bool {
	return cluster.GetAnnotations()[api.RestoredAnnotation] != ""
}

// IsAvailable reports whether the cluster's agent renews its lease, and finds its API server healthy.
func IsAvailable(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
}
