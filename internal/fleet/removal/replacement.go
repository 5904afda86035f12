package removal

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
)

// workloads can take each other's place.
var workloads = []schema.GroupResource{
	{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "statefulsets"}, {Group: "apps", Resource: "daemonsets"},
	{Group: "apps", Resource: "replicasets"}, {Resource: "pods"},
}

// MayReplace reports whether one of a work's objects may be what an edit has put in the place of a dropped one, as after
// a rename. Until it is ready nothing is pruned, since the old one may need any of the other dropped objects.
func MayReplace(present, dropped workv1.ResourceIdentifier) bool {
	a := schema.GroupResource{Group: present.Group, Resource: present.Resource}
	b := schema.GroupResource{Group: dropped.Group, Resource: dropped.Resource}
	// A Job serves nobody, and the last one should not run on beside its successor.
	isJob := a == schema.GroupResource{Group: "batch", Resource: "jobs"}
	return a == b && !isJob || slices.Contains(workloads, a) && slices.Contains(workloads, b)
}
