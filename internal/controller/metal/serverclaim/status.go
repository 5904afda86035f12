package serverclaim

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/status"
)

// BoundOutcome says where a claim stands that holds the server. It passes on what the server waits for.
func BoundOutcome(claim *metalv1.ServerClaim, server *metalv1.Server, now time.Time) status.Outcome {
	if lifecycle.IsReservationPending(server) {
		return status.Waiting(lifecycle.AskingBMC.Reason, "server %s: %s", server.Name, lifecycle.AskingBMC.Message)
	}
	ready := meta.FindStatusCondition(server.Status.Conditions, api.ConditionReady)
	if ready != nil && ready.Status != metav1.ConditionTrue {
		return status.Waiting(ready.Reason, "server %s: %s", server.Name, ready.Message)
	}
	if !api.IsInventoryOnly(server) && server.Status.PowerState != string(claim.Spec.Power) {
		return status.Waiting("ChangingPower", "server %s is not %s yet", server.Name, claim.Spec.Power)
	}
	if claim.Status.Boot == nil || claim.Spec.Power != metalv1.PowerOn {
		return status.Ready("Bound", "holds server %s", server.Name)
	}
	if pending := progress.Wait(claim.Status.Boot, now); pending != nil {
		return status.Waiting(pending.Reason, "server %s: %s", server.Name, pending.Message)
	}
	return status.Ready("Bound", "holds server %s, which %s", server.Name, progress.Describe(claim.Status.Boot))
}

// setStatus takes a nil server for a claim that is not Bound.
func (r *reconciler) setStatus(claim *metalv1.ServerClaim, server *metalv1.Server, outcome status.Outcome) {
	if server == nil {
		claim.Status.Phase = metalv1.ClaimUnbound
		claim.Status.ClaimedServerRef = nil
	} else {
		claim.Status.Phase = metalv1.ClaimBound
		claim.Status.ClaimedServerRef = &corev1.LocalObjectReference{Name: server.Name}
	}
	conditions := status.ConditionsOf(claim, &claim.Status.Conditions)
	conditions.Record(outcome)
	conditions.SetUnsupported(ignoredFields(claim, server, r.isBootProvider))
}

func ignoredFields(claim *metalv1.ServerClaim, server *metalv1.Server, isBootProvider bool) status.Ignored {
	providerFields := status.FieldsSet("spec", metalv1.ServerClaimSpec{
		UserDataRef:      claim.Spec.UserDataRef,
		ImagePullSecrets: claim.Spec.ImagePullSecrets,
	})
	if server != nil && api.IsInventoryOnly(server) {
		bmcFields := status.FieldsSet("spec", metalv1.ServerClaimSpec{Power: claim.Spec.Power, Boot: claim.Spec.Boot})
		return status.Ignored{Fields: append(bmcFields, providerFields...), Why: "the server is inventory-only"}
	}
	if isBootProvider {
		return status.Ignored{}
	}
	if claim.BootMethod() == metalv1.BootVirtualMedia {
		providerFields = append(providerFields, "spec.boot.method")
	}
	return status.Ignored{Fields: providerFields, Why: "berth is not the boot provider, which --boot-listen makes it"}
}
