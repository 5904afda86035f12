package protocol

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
)

const teamAccountPrefix = "team-"

// SetAnnotation on a set's work repeats upstream's label, which has no room for long names.
const SetAnnotation = "berth.dev/work-set"

// SetOf returns the set that made a work. Its name is empty if none did.
func SetOf(work metav1.Object) types.NamespacedName {
	value := cmp.Or(work.GetAnnotations()[SetAnnotation], work.GetLabels()[workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey])
	namespace, name, _ := strings.Cut(value, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// TeamAccount is the service account as which a member applies the sets of a hub namespace that has a limit.
// It does not exist there, so nobody but the agent can act as it.
func TeamAccount(hubNamespace string) workv1.ManifestWorkSubjectServiceAccount {
	return workv1.ManifestWorkSubjectServiceAccount{Namespace: api.AgentNamespace, Name: teamAccountPrefix + hubNamespace}
}

// IsTeamUser reports whether a user's name is that of such an account.
func IsTeamUser(user string) bool {
	return strings.HasPrefix(user, "system:serviceaccount:"+api.AgentNamespace+":"+teamAccountPrefix)
}

// AreOfOtherTeams reports whether two works were made by sets of different hub namespaces.
func AreOfOtherTeams(a, b metav1.Object) bool {
	first, second := SetOf(a).Namespace, SetOf(b).Namespace
	return first != "" && second != "" && first != second
}
