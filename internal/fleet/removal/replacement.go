package removal

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
)

var (
	// workloads can take each other's place.
	workloads = []schema.GroupResource{
		{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "statefulsets"}, {Group: "apps", Resource: "daemonsets"},
		{Group: "apps", Resource: "replicasets"}, {Resource: "pods"},
	}
	// jobs serve nobody, and the last one should not run on beside its successor.
	jobs = []schema.GroupResource{{Group: "batch", Resource: "jobs"}, {Group: "batch", Resource: "cronjobs"}}
	// exclusiveGroups have kinds that hold what only one object can have, such as a host, a server or a name in a broker.
	// A successor may never be ready while the old one is there.
	exclusiveGroups = []string{
		"k8gb.io", "k8gb.absa.oss", "ohmyglb.absa.oss", "metal.ironcore.dev", "ps.percona.com", "rabbitmq.com", "servicebinding.io",
	}
)

func resourceOf(id workv1.ResourceIdentifier) schema.GroupResource {
	return schema.GroupResource{Group: id.Group, Resource: id.Resource}
}

// MayReplace reports whether one of a work's objects may be what an edit has put in the place of a dropped one, as after
// a rename. Until it is ready nothing is pruned, since the old one may need any of the other dropped objects.
func MayReplace(present, dropped workv1.ResourceIdentifier) bool {
	a, b := resourceOf(present), resourceOf(dropped)
	if slices.Contains(jobs, a) || slices.Contains(exclusiveGroups, a.Group) {
		return false
	}
	return a == b || slices.Contains(workloads, a) && slices.Contains(workloads, b)
}

// MayClash reports whether a new object may run the same program as a dropped one. A work that stops first creates it
// only once that one is gone.
func MayClash(present, dropped workv1.ResourceIdentifier) bool {
	// Another operator's kind may well run pods.
	isCustom := strings.Contains(present.Group, ".") && !strings.HasSuffix(present.Group, ".k8s.io")
	return runsPods(present) && runsPods(dropped) || isCustom && MayReplace(present, dropped)
}

func runsPods(id workv1.ResourceIdentifier) bool {
	return slices.Contains(workloads, resourceOf(id)) || slices.Contains(jobs, resourceOf(id))
}
