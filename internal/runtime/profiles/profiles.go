// Package profiles shows a namespace the clusters that are bound there, through its ClusterProfiles.
// A ManagedCluster itself is not for a team to read, since its conditions name other teams' works and data.
package profiles

import (
	"context"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
)

// Cluster has only the parts by which Placements choose.
type Cluster struct {
	*clusterv1.ManagedCluster

	// Sets are those of its sets that are bound in the namespace.
	Sets []string
}

// Annotations returns what a profile carries of its cluster.
func Annotations(cluster *clusterv1.ManagedCluster, sets []string) map[string]string {
	shown := clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.Name, Labels: cluster.Labels},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: cluster.Spec.HubAcceptsClient, Taints: cluster.Spec.Taints},
		Status: clusterv1.ManagedClusterStatus{
			Capacity:      cluster.Status.Capacity,
			Allocatable:   cluster.Status.Allocatable,
			Version:       cluster.Status.Version,
			ClusterClaims: cluster.Status.ClusterClaims,
		},
	}
	// The API's types always encode.
	content, _ := json.Marshal(shown)
	return map[string]string{api.ClusterAnnotation: string(content), api.ClusterSetsAnnotation: strings.Join(sets, ",")}
}

// Read leaves out the profiles of other managers. A hub without the controller fleet has none.
func Read(ctx context.Context, reader client.Reader, namespace string) ([]Cluster, error) {
	var list multiclusterv1.ClusterProfileList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	var clusters []Cluster
	for _, profile := range list.Items {
		cluster := Cluster{Sets: strings.Split(profile.Annotations[api.ClusterSetsAnnotation], ",")}
		if json.Unmarshal([]byte(profile.Annotations[api.ClusterAnnotation]), &cluster.ManagedCluster) == nil && cluster.ManagedCluster != nil {
			clusters = append(clusters, cluster)
		}
	}
	return clusters, nil
}
