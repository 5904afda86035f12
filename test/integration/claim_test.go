package integration

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/test/harness"
)

// A claim with no selector takes any server, so these tests do not run in parallel.

// server declares the inventory-only server $ID-NAME. More of the spec may follow the labels.
func (f *fixture) server(name, labels string, spec ...any) {
	f.Helper()
	f.apply(`
apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata: {name: $ID-%s, labels: {%s}, annotations: {berth.dev/inventory-only: "true"}}
spec: {systemUUID: $ID-%[1]s, %[3]s}`, name, labels, fmt.Sprint(spec...))
}

func claimYAML(name, spec string) string {
	const format = `{apiVersion: metal.ironcore.dev/v1alpha1, kind: ServerClaim, metadata: {name: %s}, spec: {power: "On", image: os, %s}}`
	return fmt.Sprintf(format, name, spec)
}

func (f *fixture) claim(name, spec string) {
	f.Helper()
	f.Must(f.tryApply(claimYAML(name, spec)))
}

func (f *fixture) awaitBound(name, server string) {
	f.Helper()
	ref := &corev1.LocalObjectReference{Name: f.Namespace + "-" + server}
	claim := harness.Await(f, name, func(claim *metalv1.ServerClaim) error {
		return errors.Join(harness.Equal("phase", claim.Status.Phase, metalv1.ClaimBound), harness.Equal("serverRef", claim.Spec.ServerRef, ref),
			harness.Equal("claimedServerRef", claim.Status.ClaimedServerRef, ref))
	})
	held := harness.Find[metalv1.Server](f, ref.Name)
	f.Must(
		harness.Equal("state", held.Status.State, metalv1.ServerReserved),
		harness.Equal("the claim's UID", held.Spec.ServerClaimRef.UID, claim.UID),
	)
}

func (f *fixture) awaitWaiting(name, reason, message string) {
	f.Helper()
	harness.Await(f, name, func(claim *metalv1.ServerClaim) error {
		return errors.Join(hasCondition(claim, claim.Status.Conditions, "Ready=False/"+reason, f.Expand(message)),
			harness.Equal("phase", claim.Status.Phase, metalv1.ClaimUnbound), harness.Equal("claimedServerRef", claim.Status.ClaimedServerRef, nil))
	})
}

func (f *fixture) awaitServer(name string, state metalv1.ServerState) *metalv1.Server {
	f.Helper()
	return harness.Await(f, "$ID-"+name, func(server *metalv1.Server) error {
		return harness.Equal("state of "+name, server.Status.State, state)
	})
}

func TestClaimByNameAndSelectorNeedsBoth(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "rack: one")
	f.server("b", "rack: two")
	f.claim("web", "serverRef: {name: $ID-a}, serverSelector: {matchLabels: {rack: two}}")
	f.awaitWaiting("web", "ServerDoesNotMatch", "rack=two")
	f.server("a", "rack: two")
	f.awaitBound("web", "a")
	f.awaitServer("b", metalv1.ServerAvailable)
}

func TestClaimByNameTakesNoOther(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "")
	f.claim("first", "serverRef: {name: $ID-b}")
	f.awaitWaiting("first", "ServerNotFound", "$ID-b")
	f.server("b", "")
	f.awaitBound("first", "b")
	f.claim("second", "serverRef: {name: $ID-b}")
	f.awaitWaiting("second", "ServerNotFree", "reserved for $ID/first")
	harness.Remove[metalv1.ServerClaim](f, "first")
	f.awaitBound("second", "b")
	f.awaitServer("a", metalv1.ServerAvailable)
}

func TestClaimBySelectorTakesTheFirstFreeMatch(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "rack: one")
	f.server("b", "rack: two", "unclaimable: true")
	f.server("c", "rack: two")
	f.server("d", "rack: two")
	f.server("e", "rack: two", "taints: [{key: broken}]")
	f.awaitServer("e", metalv1.ServerAvailable)
	const selector = "serverSelector: {matchLabels: {rack: two}}"
	f.claim("first", selector)
	f.awaitBound("first", "c")
	f.claim("second", selector)
	f.awaitBound("second", "d")
	f.claim("third", selector)
	f.awaitWaiting("third", "NoServerFree", "4 match: 2 reserved, 1 tainted, 1 cordoned")
	f.claim("third", selector+", tolerations: [{key: broken, operator: Exists}]")
	f.awaitBound("third", "e")
}

func TestClaimForAnyServerGivesItBack(t *testing.T) {
	f := setUp(t, fullHub)
	f.claim("web", "")
	f.awaitWaiting("web", "NoServerMatches", "no servers")
	f.server("a", "")
	f.awaitBound("web", "a")
	harness.Remove[metalv1.ServerClaim](f, "web")
	harness.AwaitGone[metalv1.ServerClaim](f, "web")
	f.Must(harness.Equal("serverClaimRef", f.awaitServer("a", metalv1.ServerAvailable).Spec.ServerClaimRef, nil))
}

func TestClaimWhoseServerIsGoneIsNotBound(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	f.server("b", "")
	harness.Remove[metalv1.Server](f, "$ID-a")
	f.awaitWaiting("web", "ServerNotFound", "$ID-a")
}

func TestRetainedServerWaitsForAPerson(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "", "reclaimPolicy: Retain")
	f.claim("web", "")
	f.awaitBound("web", "a")
	harness.Remove[metalv1.ServerClaim](f, "web")
	f.awaitServer("a", metalv1.ServerReleased)
	harness.AwaitGone[metalv1.ServerClaim](f, "web")

	f.claim("web", "")
	f.awaitWaiting("web", "NoServerFree", "1 match: 1 released")
	harness.Edit(f, "$ID-a", func(server *metalv1.Server) { server.Spec.ServerClaimRef = nil })
	f.awaitBound("web", "a")
}

func TestServerReservedByNameWaitsForItsClaim(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "")
	f.server("b", "", "serverClaimRef: {namespace: $ID, name: web}")
	server := f.awaitServer("b", metalv1.ServerReserved)
	f.Must(hasCondition(server, server.Status.Conditions, "Ready=False/ClaimNotFound"))
	f.claim("web", "")
	harness.Await(f, "$ID-b", func(server *metalv1.Server) error {
		return harness.Equal("has a UID", server.Spec.ServerClaimRef.UID != "", true)
	})
	f.awaitBound("web", "b")
}

func TestReferencesCannotBeRedirected(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "rack: one")
	f.claim("web", "serverSelector: {matchLabels: {rack: one}}")
	f.awaitBound("web", "a")
	for want, change := range map[string]func(*metalv1.ServerClaim){
		"serverRef is immutable":              func(c *metalv1.ServerClaim) { c.Spec.ServerRef.Name = "other" },
		"serverRef is required once set":      func(c *metalv1.ServerClaim) { c.Spec.ServerRef = nil },
		"serverSelector is immutable":         func(c *metalv1.ServerClaim) { c.Spec.ServerSelector.MatchLabels["rack"] = "two" },
		"serverSelector is required once set": func(c *metalv1.ServerClaim) { c.Spec.ServerSelector = nil },
	} {
		f.Must(harness.Contains(fmt.Sprint(harness.TryEdit(f, "web", change)), want))
	}
	for _, change := range []func(*metalv1.Server){
		func(s *metalv1.Server) { s.Spec.ServerClaimRef.Name = "other" },
		func(s *metalv1.Server) { s.Spec.ServerClaimRef.UID = "" },
	} {
		f.Must(harness.Contains(fmt.Sprint(harness.TryEdit(f, "$ID-a", change)), "serverClaimRef is immutable"))
	}
}
