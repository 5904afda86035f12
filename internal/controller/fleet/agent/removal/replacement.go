package removal

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/health"
)

var (
	// workloads can take each other's place.
	workloads = []schema.GroupResource{
		{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "statefulsets"}, {Group: "apps", Resource: "daemonsets"},
		{Group: "apps", Resource: "replicasets"}, {Resource: "pods"},
	}
	// jobs serve nobody, and the last one should not run on beside its successor.
	jobs = []schema.GroupResource{{Group: "batch", Resource: "jobs"}, {Group: "batch", Resource: "cronjobs"}}
)

func resourceOf(id workv1.ResourceIdentifier) schema.GroupResource {
	return schema.GroupResource{Group: id.Group, Resource: id.Resource}
}

// MayReplace reports whether one of a work's objects may be what an edit has put in the place of a dropped one, as after
// a rename. Until it is ready nothing is pruned, since the old one may need any of the other dropped objects.
//
// A workload does not hold another operator's dropped object, which may be the very policy that keeps it from being ready.
func MayReplace(present, dropped workv1.ResourceIdentifier) bool {
	newResource := resourceOf(present)
	oldResource := resourceOf(dropped)
	if slices.Contains(jobs, newResource) {
		return false
	}
	return newResource == oldResource || mayRunPods(newResource) && slices.Contains(workloads, oldResource)
}

// MayClash reports whether a new object may run the same program as a dropped one. A work that stops first creates it
// only once that one is gone.
func MayClash(present, dropped workv1.ResourceIdentifier) bool {
	return mayRunPods(resourceOf(present)) && mayRunPods(resourceOf(dropped))
}

// mayRunPods is true for every kind of another operator, since nothing is known of those.
func mayRunPods(resource schema.GroupResource) bool {
	isBuiltIn := !strings.Contains(resource.Group, ".") || strings.HasSuffix(resource.Group, ".k8s.io")
	isForeign := !isBuiltIn && !health.IsOwnGroup(resource.Group)
	return isForeign || slices.Contains(workloads, resource) || slices.Contains(jobs, resource)
}
