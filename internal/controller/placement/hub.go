package placement

import (
	"context"

	"golang.org/x/sync/errgroup"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
)

// hub is a model built from one reading of the API, for commands that ask what the scheduler would do.
type hub struct {
	model     *schedule.Model
	sets      clusterv1beta2.ManagedClusterSetList
	bindings  clusterv1beta2.ManagedClusterSetBindingList
	decisions map[schedule.Key][]*clusterv1beta1.PlacementDecision
}

func readHub(ctx context.Context, reader client.Reader) (*hub, error) {
	h := &hub{model: schedule.NewModel(), decisions: map[schedule.Key][]*clusterv1beta1.PlacementDecision{}}
	var (
		clusters  clusterv1.ManagedClusterList
		scores    clusterv1alpha1.AddOnPlacementScoreList
		decisions clusterv1beta1.PlacementDecisionList
		reads     errgroup.Group
	)
	for _, list := range []client.ObjectList{&clusters, &scores, &decisions, &h.sets, &h.bindings} {
		reads.Go(func() error { return reader.List(ctx, list) })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for _, score := range kube.Pointers(scores.Items) {
		h.model.SetScore(client.ObjectKeyFromObject(score), score)
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		h.model.SetCluster(cluster.Name, cluster)
	}
	for _, set := range kube.Pointers(h.sets.Items) {
		h.model.SetClusterSet(set.Name, set)
	}
	for _, binding := range kube.Pointers(h.bindings.Items) {
		h.model.SetBinding(client.ObjectKeyFromObject(binding), isValid(binding))
	}
	for _, decision := range kube.Pointers(decisions.Items) {
		key := placementOf(decision)
		h.decisions[key] = append(h.decisions[key], decision)
	}
	for key, decisions := range h.decisions {
		h.model.SetSelected(key, pages.Clusters(pages.Read(decisions)))
	}
	return h, nil
}

// follow adds a Placement to the model.
func (h *hub) follow(placement *clusterv1beta1.Placement) stored {
	key := client.ObjectKeyFromObject(placement)
	stored := storedOf(placement, h.decisions[key])
	h.model.SetPlacement(key, schedule.Compile(&placement.Spec))
	h.model.SetSelected(key, pages.Clusters(stored.pages))
	return stored
}
