package bmc

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/reconcile"
)

func TestOnlyUnusedServersThatBerthMadeGoWithTheirBMC(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*metalv1.Server)
		want bool
	}{
		"free":           {func(*metalv1.Server) {}, true},
		"made by hand":   {func(server *metalv1.Server) { server.Annotations = nil }, false},
		"claimed":        {func(server *metalv1.Server) { server.Spec.ServerClaimRef = &metalv1.ClaimReference{} }, false},
		"not yet erased": {lifecycle.MarkUsed, false},
	} {
		server := newServer(&metalv1.BMC{}, "/redfish/v1/Systems/1", "id")
		test.edit(server)
		if got := isDeletedWithBMC(server); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnAnswerJustAfterARestartDoesNotEndIt(t *testing.T) {
	askedAt := time.Unix(1e9, 0)
	bmc := &metalv1.BMC{Status: metalv1.BMCStatus{LastResetTime: new(metav1.NewTime(askedAt))}}
	conditionsOf(bmc).Set(conditionReset, true, "UserRequested", "")
	err := waitForRestart(bmc, askedAt.Add(restartDelay-time.Second))
	if reconcile.OutcomeOf(err).Reason != "Resetting" || bmc.Status.State != metalv1.BMCPending {
		t.Errorf("just after: %v, in the state %s", err, bmc.Status.State)
	}
	err = waitForRestart(bmc, askedAt.Add(restartDelay))
	if err != nil || conditionsOf(bmc).Current(conditionReset).Reason != "ResetComplete" {
		t.Errorf("later: %v, with %v", err, bmc.Status.Conditions)
	}
}

func TestAServerInheritsTheNamespacesAndTheErasePolicyOfItsBMC(t *testing.T) {
	bmc := &metalv1.BMC{Spec: metalv1.BMCSpec{ErasePolicy: metalv1.EraseBetweenClaims}}
	bmc.Annotations = map[string]string{metalv1.NamespacesAnnotation: "shop"}
	server := newServer(bmc, "/redfish/v1/Systems/1", "id")
	if server.Annotations[metalv1.NamespacesAnnotation] != "shop" || server.Spec.ErasePolicy != metalv1.EraseBetweenClaims {
		t.Errorf("it has the annotations %v and the policy %q", server.Annotations, server.Spec.ErasePolicy)
	}
}
