package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// AdoptedLabel is on a CRD that berth took over. It cannot be deleted while it has this.
	AdoptedLabel = "berth.dev/adopted"
	// ImportingLabel hides an object from another cluster from the controllers, until all that came with it is in place.
	// An annotation of this name says what it waits for.
	ImportingLabel = "berth.dev/importing"
	// ImportedAnnotation is on a ManagedCluster or Placement from another hub. Such a cluster is not taken for dead before this hub has
	// heard its agent, and such a Placement drops no cluster.
	ImportedAnnotation = "berth.dev/imported"
)

// RetiredFinalizers are those of the upstream operators that berth never removes, by the controller that takes their place.
var RetiredFinalizers = map[string][]string{
	"metal": {"metal.ironcore.dev/server", "metal.ironcore.dev/endpoint", "readiness.metal.ironcore.dev/cleanup-taints"},
	"fleet": {"cluster.open-cluster-management.io/resource-cleanup"},
	"gslb":  {"k8gb.absa.oss/finalizer", "finalizer.k8gb.absa.oss"},
}

// IsImporting reports whether the object may still lack its status, its owners, or objects that it refers to.
func IsImporting(object metav1.Object) bool {
	return object.GetLabels()[ImportingLabel] != ""
}
