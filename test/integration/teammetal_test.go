package integration

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/test/harness"
)

// bootAndRelease leaves the first server free, with the namespace's data on it.
func (f *fixture) bootAndRelease() {
	f.Helper()
	f.claim("web", "")
	f.boot()
	harness.Remove[metalv1.ServerClaim](f, "web")
	f.awaitServerReason(firstSystem, "Ready=True/Available")
}

// claimant is a user of another namespace. Its claims go at the end of the test, since the hub is lent to the next.
func (f *fixture) claimant() *fixture {
	f.Helper()
	user := f.userWith("other", "serverclaims")
	f.Cleanup(func() { f.created = append(f.created, user.created...) })
	return user
}

func (f *fixture) awaitPhase(claim string, phase metalv1.ClaimPhase) {
	f.Helper()
	harness.Await(f, claim, func(c *metalv1.ServerClaim) error { return harness.Equal("phase", c.Status.Phase, phase) })
}

func TestServerIsErasedBeforeItGoesToAnotherNamespace(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	const used = booted + ", GracefulShutdown"
	f.bootAndRelease()
	f.bootAndRelease()
	f.Must(harness.Equal("within a namespace", history(bmc), used+", "+used))

	other := f.claimant()
	wanted := strings.Replace(claimYAML("next", ""), "name: next", "name: next, namespace: "+other.Namespace, 1)
	plan := f.Command(harness.Berth(), wanted, "plan", "-f", "-", "-o", "json")
	f.Must(harness.Contains(plan.Stdout, string(dryrun.Erases), `"destructive": true`))

	bmc.SetFault(simulator.SlowErase)
	other.claim("next", "")
	f.awaitServerReason(firstSystem, "DrivesErased=False/Erasing")
	other.awaitWaiting("next", "NoServerFree", "1 not yet erased")
	bmc.SetFault(simulator.NoFault)
	other.awaitPhase("next", metalv1.ClaimBound)
	record := f.awaitServer(firstSystem, metalv1.ServerReserved).Status.Erase
	f.Must(
		harness.Equal("history", history(bmc), used+", "+used+", SecureErase, erased"),
		harness.Equal("whose data", record.UsedBy, f.Namespace),
		harness.Equal("the record", fmt.Sprint(record.FinishedAt != nil, " ", record.Drives[0].State), "true Erased"),
	)
	f.awaitEventsAbout("$ID-"+firstSystem, "Released", "Erasing", "Erased")
	f.in(other.Namespace).awaitEventsAbout("next", "Bound")

	t.Log("a claim that never booted leaves nothing to erase")
	harness.Remove[metalv1.ServerClaim](other, "next")
	f.claim("web", "")
	f.boot()
	f.Must(
		harness.Equal("erases", strings.Count(history(bmc), "SecureErase"), 1),
		harness.Equal("the record", f.awaitServer(firstSystem, metalv1.ServerReserved).Status.Erase, record),
	)
}

func TestServerThatCannotBeErasedIsKeptForItsNamespace(t *testing.T) {
	f, _ := metalFixture(t)
	f.simulate(1, simulator.Options{Quirks: []simulator.Quirk{simulator.NoErase}})
	f.bootAndRelease()
	other := f.claimant()
	other.claim("next", "")
	other.awaitWaiting("next", "NoServerFree", "1 kept for another namespace's data; to free one that is kept, an administrator")
	f.awaitEventsAbout("$ID-"+firstSystem, "EraseFailed")
	f.bootAndRelease()
	other.awaitWaiting("next", "NoServerFree", "skip-erase")

	t.Log("a person vouches for it")
	f.operate(metalv1.OperationSkipErase)
	other.awaitPhase("next", metalv1.ClaimBound)
}

func TestEraseBetweenNamespacesCanBeTurnedOff(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	f.bootAndRelease()
	harness.Edit(f, "$ID-"+firstSystem, func(s *metalv1.Server) { s.Spec.ErasePolicy = metalv1.EraseNever })
	other := f.claimant()
	other.claim("next", "")
	other.awaitPhase("next", metalv1.ClaimBound)
	f.Must(lacks(history(bmc), "SecureErase"))
}

func TestEditOfABMCsNamespacesReachesItsServers(t *testing.T) {
	f, _ := metalFixture(t)
	f.simulate(1, simulator.Options{})
	f.awaitServerReason(firstSystem, "Ready=True/Available")
	keepFor := func(list string) {
		t.Helper()
		harness.Edit(f, "$ID-0", func(b *metalv1.BMC) { metav1.SetMetaDataAnnotation(&b.ObjectMeta, metalv1.NamespacesAnnotation, list) })
		harness.Await(f, "$ID-"+firstSystem, func(s *metalv1.Server) error {
			return harness.Equal("the list", s.Annotations[metalv1.NamespacesAnnotation], list)
		})
	}
	keepFor("others")
	f.claim("web", "")
	f.awaitWaiting("web", "NoServerFree", "kept for other namespaces")
	keepFor("others," + f.Namespace)
	f.awaitBound("web", firstSystem)
}
