package api

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TeamLabel names a team. It is on the team's namespace, and on the works that give it its rights on members.
const TeamLabel = "berth.dev/team"

// The annotations of a ManagedClusterSetBinding that limit what its namespace may do on the set's clusters.
const (
	// MemberNamespacesAnnotation lists the only namespaces, with commas.
	MemberNamespacesAnnotation = "berth.dev/member-namespaces"
	// MemberRoleAnnotation names the ClusterRole whose rights it has in those. The default is DefaultMemberRole.
	MemberRoleAnnotation = "berth.dev/member-role"
	// MemberPodSecurityAnnotation is the level of Pod Security that they enforce. The default is DefaultMemberPodSecurity.
	MemberPodSecurityAnnotation = "berth.dev/member-pod-security"

	DefaultMemberRole = "admin"
	// DefaultMemberPodSecurity keeps a team off the nodes, from where it could reach every namespace.
	DefaultMemberPodSecurity = "baseline"
)

// PodSecurityLabel is the label by which Kubernetes enforces a level of Pod Security in a namespace.
const PodSecurityLabel = "pod-security.kubernetes.io/enforce"

// PodSecurityLevels are its values, the strictest first.
var PodSecurityLevels = []string{"restricted", "baseline", "privileged"}

// FromSecretAnnotation on a Secret in a set's template names the Secret of the set's namespace that has its data.
const FromSecretAnnotation = "berth.dev/from-secret"

// The annotations of a ClusterProfile, from which a user who may not read clusters can explain and plan their Placements.
const (
	// ClusterAnnotation has, in JSON, the parts of the ManagedCluster by which Placements choose.
	ClusterAnnotation = "berth.dev/cluster"
	// ClusterSetsAnnotation lists, with commas, those of its sets that are bound in the profile's namespace.
	ClusterSetsAnnotation = "berth.dev/cluster-sets"
)

// AllowedNamespacesAnnotation lists the other namespaces that may use an object, with commas, or is * for all.
// On a Service, an Ingress or a route, their Gslbs may read it. On a Gslb or a DNSEndpoint, they may take names that it holds.
// On a ZoneDelegation, they may take any name of the zone.
const AllowedNamespacesAnnotation = "berth.dev/allowed-namespaces"

// SplitNames reads a list as people write it in an annotation, with commas or spaces.
func SplitNames(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// AllowsNamespace reports whether the namespace is the object's own, or is in its AllowedNamespacesAnnotation.
func AllowsNamespace(object metav1.Object, namespace string) bool {
	if object.GetNamespace() == namespace {
		return true
	}
	allowed := SplitNames(object.GetAnnotations()[AllowedNamespacesAnnotation])
	return slices.Contains(allowed, namespace) || slices.Contains(allowed, "*")
}
