package placement

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/profiles"
)

// readAsTeam reads what the users of some namespaces may: their bindings and decisions, and the ClusterProfiles of their sets.
// Each set is made anew, to select the clusters whose profiles name it.
func readAsTeam(ctx context.Context, reader client.Reader, namespaces []string) (*objects, error) {
	all := &objects{}
	clusters := map[string]*clusterv1.ManagedCluster{}
	for _, namespace := range namespaces {
		var bindings clusterv1beta2.ManagedClusterSetBindingList
		var decided clusterv1beta1.PlacementDecisionList
		shown, err := profiles.Read(ctx, reader, namespace)
		inNamespace := client.InNamespace(namespace)
		err = errors.Join(err, reader.List(ctx, &bindings, inNamespace), reader.List(ctx, &decided, inNamespace))
		if err != nil {
			return nil, err
		}
		all.bindings.Items = append(all.bindings.Items, bindings.Items...)
		all.decisions.Items = append(all.decisions.Items, decided.Items...)
		for _, cluster := range shown {
			if clusters[cluster.Name] == nil {
				clusters[cluster.Name] = cluster.ManagedCluster
			}
			for _, set := range cluster.Sets {
				metav1.SetMetaDataLabel(&clusters[cluster.Name].ObjectMeta, memberLabel(set), "true")
			}
		}
	}
	for _, cluster := range clusters {
		all.clusters.Items = append(all.clusters.Items, *cluster)
	}
	for _, binding := range all.bindings.Items {
		set := clusterv1beta2.ManagedClusterSet{ObjectMeta: metav1.ObjectMeta{Name: binding.Name}}
		set.Spec.ClusterSelector = clusterv1beta2.ManagedClusterSelector{
			SelectorType:  clusterv1beta2.LabelSelector,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{memberLabel(binding.Name): "true"}},
		}
		all.sets.Items = append(all.sets.Items, set)
	}
	return all, nil
}

// memberLabel has a digest, since a set's name may be too long for a label.
func memberLabel(set string) string { return "berth.dev/in-set-" + digest.Short(set, 16) }
