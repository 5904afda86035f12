package decisions

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/schedule"
)

// SteadyBonusAnnotation stores a Placement's schedule.SteadyBonus on its first decision.
const SteadyBonusAnnotation = "berth.dev/balance-lead"

// PlacementKind is the kind that owns decisions.
var PlacementKind = schema.GroupVersion(clusterv1beta1.GroupVersion).WithKind("Placement")

// PlacementOf names the Placement that a decision is for. A decision that something else
// controls, or that names no Placement, gets a key that no Placement can have.
func PlacementOf(decision metav1.Object) schedule.Key {
	name := placementName(decision)
	if name == "" {
		name = "other:" + decision.GetName()
	}
	return schedule.Key{Namespace: decision.GetNamespace(), Name: name}
}

func placementName(decision metav1.Object) string {
	owner := metav1.GetControllerOfNoCopy(decision)
	switch {
	case owner == nil:
		return decision.GetLabels()[clusterv1beta1.PlacementLabel]
	case owner.Kind == PlacementKind.Kind && owner.APIVersion == PlacementKind.GroupVersion().String():
		return owner.Name
	}
	return ""
}

// ByPlacement groups objects by PlacementOf.
func ByPlacement(objects []*clusterv1beta1.PlacementDecision) map[schedule.Key][]*clusterv1beta1.PlacementDecision {
	grouped := map[schedule.Key][]*clusterv1beta1.PlacementDecision{}
	for _, object := range objects {
		key := PlacementOf(object)
		grouped[key] = append(grouped[key], object)
	}
	return grouped
}

// Stored is what a Placement's decisions hold.
type Stored struct {
	Pages       []Page
	SteadyBonus schedule.SteadyBonus
}

// ReadStored reads a Placement's decisions. It leaves out those of an earlier Placement that had the same name.
func ReadStored(placement *clusterv1beta1.Placement, objects []*clusterv1beta1.PlacementDecision) Stored {
	var own []*clusterv1beta1.PlacementDecision
	var bonus schedule.SteadyBonus
	for _, object := range objects {
		owner := metav1.GetControllerOfNoCopy(object)
		if owner == nil || owner.UID == placement.UID {
			own = append(own, object)
			bonus = max(bonus, schedule.SteadyBonus(object.Annotations[SteadyBonusAnnotation]))
		}
	}
	return Stored{Pages: Read(own), SteadyBonus: bonus}
}

// Has reports whether a page of the same name is stored.
func (s Stored) Has(page Page) bool {
	return slices.ContainsFunc(s.Pages, func(stored Page) bool { return stored.Name == page.Name })
}

// Clusters returns the clusters that are listed.
func (s Stored) Clusters() sets.Set[string] { return Clusters(s.Pages) }

// Scores returns the score of each cluster that is listed.
func (s Stored) Scores() map[string]int64 {
	scores := map[string]int64{}
	for _, page := range s.Pages {
		for _, cluster := range page.Clusters {
			scores[cluster.ClusterName] = cluster.Score
		}
	}
	return scores
}
