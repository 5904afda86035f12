package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/test/harness"
)

// useAndErase gives the first server the policy, and a running claim named web.
func (f *fixture) useAndErase(reclaim metalv1.ReclaimPolicy) {
	f.Helper()
	f.awaitServerReason(firstSystem, "Ready=True/Available")
	harness.Edit(f, "$ID-"+firstSystem, func(s *metalv1.Server) {
		s.Spec.ErasePolicy = metalv1.EraseBetweenClaims
		s.Spec.ReclaimPolicy = reclaim
	})
	f.claim("web", "")
	f.boot()
}

func TestEraseComesBetweenClaimsWhateverIsRestarted(t *testing.T) {
	f, controller := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	f.useAndErase(metalv1.ReclaimRecycle)
	bmc.SetFault(simulator.SlowErase)
	f.claim("next", "")
	harness.Remove[metalv1.ServerClaim](f, "web")
	const begun = booted + ", GracefulShutdown, SecureErase"
	f.Eventually(func() error { return harness.Equal("history", history(bmc), begun) })
	f.awaitWaiting("next", "NoServerFree", "1 not yet erased")

	controller.Stop(syscall.SIGKILL)
	f.Hub.Run(t, "--controllers=metal")
	f.operate(metalv1.OperationForceOn)
	// A task that the BMC has forgotten is not taken for done.
	harness.Edit(f, "$ID-0", func(b *metalv1.BMC) {
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, metalv1.OperationAnnotation, string(metalv1.OperationRestartBMC))
	})
	f.Eventually(func() error { return harness.Equal("history", history(bmc), begun+", SecureErase") })
	f.awaitWaiting("next", "NoServerFree", "1 not yet erased")
	bmc.SetFault(simulator.NoFault)
	f.awaitBound("next", firstSystem)
	f.Must(harness.Equal("history", history(bmc), begun+", SecureErase, erased"))
	f.awaitServerReason(firstSystem, "DrivesErased=False/InUse")
}

func TestEraseThatFailsKeepsTheServerOutOfThePool(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	f.useAndErase(metalv1.ReclaimRecycle)
	bmc.SetFault(simulator.FailErase)
	f.claim("next", "")
	harness.Remove[metalv1.ServerClaim](f, "web")
	server := f.awaitServer(firstSystem, metalv1.ServerError)
	f.Must(hasCondition(server, server.Status.Conditions, "Stalled=True/EraseFailed", "Drives/1", "the drive is frozen", "retry-erase"))

	harness.Edit(f, server.Name, func(s *metalv1.Server) { s.Spec.ServerClaimRef = nil })
	f.operate(metalv1.OperationPark)
	f.awaitServer(firstSystem, metalv1.ServerParked)
	f.operate(metalv1.OperationUnpark)
	f.awaitServer(firstSystem, metalv1.ServerError)
	f.awaitWaiting("next", "NoServerFree", "1 not yet erased")

	bmc.SetFault(simulator.NoFault)
	f.operate(metalv1.OperationRetryErase)
	f.awaitBound("next", firstSystem)
	f.Must(harness.Equal("history", history(bmc), booted+", GracefulShutdown, SecureErase, SecureErase, erased"))
}

func TestEraseOfARetainedServerWaitsForAPerson(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{Quirks: []simulator.Quirk{simulator.NoErase}})[0]
	f.useAndErase(metalv1.ReclaimRetain)
	harness.Remove[metalv1.ServerClaim](f, "web")
	server := f.awaitServer(firstSystem, metalv1.ServerReleased)
	f.Must(hasCondition(server, server.Status.Conditions, "DrivesErased=False/InUse"))

	harness.Edit(f, server.Name, func(s *metalv1.Server) { s.Spec.ServerClaimRef = nil })
	server = f.awaitServer(firstSystem, metalv1.ServerError)
	f.Must(hasCondition(server, server.Status.Conditions, "Ready=False/EraseFailed", "offers no SecureErase"))
	f.Must(harness.Equal("erased", strings.Contains(history(bmc), "rase"), false))
	f.operate(metalv1.OperationSkipErase)
	f.awaitServer(firstSystem, metalv1.ServerAvailable)
}

func TestPlanSeesAnErase(t *testing.T) {
	f, _ := metalFixture(t)
	f.simulate(1, simulator.Options{})
	f.awaitServer(firstSystem, metalv1.ServerAvailable)
	const server = "{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, metadata: {name: $ID-" + firstSystem + "}, " +
		"spec: {erasePolicy: BetweenClaims%s}}"
	f.Command(harness.Berth(), fmt.Sprintf(server, ", serverClaimRef: {namespace: $ID, name: later}"), "apply", "-f", "-").Succeeded(t)
	f.awaitServerReason(firstSystem, "Ready=False/ClaimNotFound")
	plan := f.Command(harness.Berth(), fmt.Sprintf(server, ""), "plan", "-f", "-", "-o", "json")
	f.Must(harness.Contains(plan.Stdout+plan.Stderr, string(dryrun.Erases), `"destructive": true`))
}

func TestEraseOfANewServerWaitsForAPerson(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{Running: true})[0]
	server := f.awaitServer(firstSystem, metalv1.ServerAvailable)
	harness.Edit(f, "$ID-0", func(b *metalv1.BMC) {
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, metalv1.OperationAnnotation, string(metalv1.OperationIgnore))
	})

	// It comes back from a backup while its tenant runs, and a person follows the advice in its status.
	harness.Remove[metalv1.Server](f, server.Name)
	restored := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Name: server.Name}, Spec: server.Spec}
	restored.Spec.ErasePolicy = metalv1.EraseBetweenClaims
	restored.Spec.ServerClaimRef = &metalv1.ClaimReference{
		ObjectReference: metalv1.ObjectReference{Namespace: f.Namespace, Name: "web"},
		UID:             "earlier",
	}
	f.create(restored)
	f.awaitServerReason(firstSystem, "Ready=False/UnknownClaim")
	harness.Edit(f, server.Name, func(s *metalv1.Server) { s.Spec.ServerClaimRef = nil })
	f.awaitServerReason(firstSystem, "Ready=False/DrivesUnknown")
	f.Must(harness.Equal("history", history(bmc), ""))
	f.operate(metalv1.OperationRetryErase)
	f.awaitServerReason(firstSystem, "Ready=True/Available")
	f.Must(harness.Equal("history", history(bmc), "GracefulShutdown, SecureErase, erased"))
}
