package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonOthersData is that of a server which was reserved by hand for one namespace, and was booted for another.
const ReasonOthersData = "DrivesNotErased"

// HowToRelease is the way out for a server that is kept because of what its drives hold.
const HowToRelease = "an administrator can annotate the Server with " + metalv1.OperationAnnotation + "=" +
	string(metalv1.OperationRetryErase) + ", or with " + string(metalv1.OperationSkipErase) + " once it has been erased by other means"

// inheritedAnnotation on a Server has its BMC's NamespacesAnnotation, as that was when it was last looked at.
const inheritedAnnotation = "berth.dev/bmc-claim-namespaces"

// HoldsOthersData reports whether the server must be erased before it is booted for the namespace.
func HoldsOthersData(server *metalv1.Server, namespace string) bool {
	return IsKeptForLastUser(server) && server.Status.UsedBy != namespace
}

// IsKeptForLastUser reports whether only the namespace in status.usedBy can have the server as it is.
func IsKeptForLastUser(server *metalv1.Server) bool {
	return server.Status.UsedBy != "" && server.Spec.ErasePolicy != metalv1.EraseNever
}

// MayEraseUnasked reports whether a waiting claim is reason enough to erase the server. After a failure, or a restore, a person decides.
func MayEraseUnasked(server *metalv1.Server) bool {
	return !api.IsInventoryOnly(server) && eraseReason(server) != ReasonEraseFailed && server.Status.UsedBy != metalv1.UsedByUnknown
}

// RecordBoot notes for whom the step boots the server, and reports whether that is news. It must be stored before the step is taken.
func RecordBoot(server *metalv1.Server, step Step) bool {
	if step.Action != PowerOn || server.Status.UsedBy == server.Spec.ServerClaimRef.Namespace {
		return false
	}
	server.Status.UsedBy = server.Spec.ServerClaimRef.Namespace
	return true
}

// trackUser notes the namespace of a host that RecordBoot has not seen: one that a person has started or adopted,
// or that an earlier release has booted.
func trackUser(server *metalv1.Server) {
	ref := server.Spec.ServerClaimRef
	if ref == nil || api.IsInventoryOnly(server) || IsErasing(server) {
		return
	}
	isOn := server.Status.PowerState == string(metalv1.PowerOn)
	conditions := server.Status.Conditions
	hasRun := slices.ContainsFunc(conditions, func(c metav1.Condition) bool {
		return c.Type == conditionPoweringOn || c.Type == conditionPowerOff
	})
	isErased := meta.IsStatusConditionTrue(conditions, ConditionErased)
	if isOn || (server.Status.UsedBy == "" && hasRun && !isErased) {
		server.Status.UsedBy = ref.Namespace
	}
}

// keptFromClaim names no namespace, since the claim repeats it.
var keptFromClaim = status.Waiting(ReasonOthersData,
	"it is not booted, since its drives may hold another namespace's data: %s", HowToRelease)

// InheritNamespaces carries an edit of the BMC's NamespacesAnnotation to its server, unless that has been given a list of its own.
func InheritNamespaces(server *metalv1.Server, bmc *metalv1.BMC) {
	own, hasOwn := server.Annotations[metalv1.NamespacesAnnotation]
	inherited, hasInherited := server.Annotations[inheritedAnnotation]
	list, hasList := bmc.Annotations[metalv1.NamespacesAnnotation]
	keys := []string{inheritedAnnotation}
	if !hasOwn || (hasInherited && own == inherited) {
		keys = append(keys, metalv1.NamespacesAnnotation)
	}
	for _, key := range keys {
		if hasList {
			metav1.SetMetaDataAnnotation(&server.ObjectMeta, key, list)
		} else {
			delete(server.Annotations, key)
		}
	}
}
