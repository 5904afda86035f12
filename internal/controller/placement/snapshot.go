package placement

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// celTimeout is how long a command that needs the scheduler's result waits for CEL expressions.
const celTimeout = 10 * time.Second

// snapshot is a model that is built from one reading of the API, for commands that ask what the scheduler would do.
type snapshot struct {
	model     *schedule.Model
	clusters  []*clusterv1.ManagedCluster
	sets      []*clusterv1beta2.ManagedClusterSet
	bindings  []*clusterv1beta2.ManagedClusterSetBinding
	decisions map[schedule.Key][]*clusterv1beta1.PlacementDecision
	// isPartial is set if it lacks add-on scores and other namespaces' decisions, so that it may rank clusters otherwise.
	isPartial bool
}

// objects are what a snapshot is built from.
type objects struct {
	clusters  clusterv1.ManagedClusterList
	scores    clusterv1alpha1.AddOnPlacementScoreList
	sets      clusterv1beta2.ManagedClusterSetList
	bindings  clusterv1beta2.ManagedClusterSetBindingList
	decisions clusterv1beta1.PlacementDecisionList
}

// readSnapshot reads everything but the Placements, which the caller adds.
// For a user who may not, it reads what the namespaces show, if any are given.
func readSnapshot(ctx context.Context, reader client.Reader, namespaces []string) (*snapshot, error) {
	all := &objects{}
	var reads errgroup.Group
	for _, list := range []client.ObjectList{&all.clusters, &all.scores, &all.decisions, &all.sets, &all.bindings} {
		reads.Go(func() error { return reader.List(ctx, list) })
	}
	err := reads.Wait()
	isPartial := apierrors.IsForbidden(err) && len(namespaces) > 0
	if isPartial {
		all, err = readAsTeam(ctx, reader, namespaces)
	}
	if err != nil {
		return nil, err
	}
	s := &snapshot{
		model:     schedule.NewModel(),
		clusters:  kube.Pointers(all.clusters.Items),
		sets:      kube.Pointers(all.sets.Items),
		bindings:  kube.Pointers(all.bindings.Items),
		decisions: decisions.ByPlacement(kube.Pointers(all.decisions.Items)),
		isPartial: isPartial,
	}
	for _, score := range kube.Pointers(all.scores.Items) {
		s.model.SetScore(client.ObjectKeyFromObject(score), score)
	}
	for _, cluster := range s.clusters {
		s.model.SetCluster(cluster.Name, cluster)
	}
	for _, set := range s.sets {
		s.model.SetClusterSet(set.Name, set)
	}
	for _, binding := range s.bindings {
		s.model.SetBinding(client.ObjectKeyFromObject(binding), schedule.IsValidBinding(binding))
	}
	for key, objects := range s.decisions {
		s.model.SetSelected(key, decisions.Clusters(decisions.Read(objects)))
	}
	return s, nil
}

// addPlacement adds a Placement to the model, and returns what its decisions hold.
func (s *snapshot) addPlacement(placement *clusterv1beta1.Placement) decisions.Stored {
	key := client.ObjectKeyFromObject(placement)
	stored := decisions.ReadStored(placement, s.decisions[key])
	s.model.SetPlacement(key, schedule.Compile(&placement.Spec))
	s.model.SetSelected(key, stored.Clusters())
	return stored
}

// outcomeOf checks a Placement's status against the result, unless that may not be the scheduler's.
func (s *snapshot) outcomeOf(placement *clusterv1beta1.Placement, listed sets.Set[string], result *schedule.Result) status.Outcome {
	if s.isPartial {
		result = nil
	}
	return placementOutcome(placement, listed, result)
}

// addPlacements calls addPlacement for each, and returns the results in the same order.
func (s *snapshot) addPlacements(placements []*clusterv1beta1.Placement) []decisions.Stored {
	stored := make([]decisions.Stored, len(placements))
	for i, placement := range placements {
		stored[i] = s.addPlacement(placement)
	}
	return stored
}
