package assign

import (
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// IntentAnnotation records on a claim the one write that may reserve a server for it.
const IntentAnnotation = "berth.dev/reserving"

// Intent names a server at one resource version. A reservation is only ever
// written against that version, so once the server has moved on without the
// claim, no controller, however slow, can still complete it. Only then is the
// intent replaced. That is why a claim never gets two servers.
type Intent struct{ Server, ResourceVersion string }

// IntentFor returns the intent to reserve the server as it is now.
func IntentFor(server *metalv1.Server) Intent { return Intent{server.Name, server.ResourceVersion} }

// IntentOf returns the claim's recorded intent.
func IntentOf(claim *metalv1.ServerClaim) (intent Intent, found bool) {
	intent.Server, intent.ResourceVersion, found = strings.Cut(claim.Annotations[IntentAnnotation], "@")
	return intent, found
}

func (i Intent) String() string { return i.Server + "@" + i.ResourceVersion }

// ReferenceTo returns the serverClaimRef of a server that is reserved for the claim.
func ReferenceTo(claim *metalv1.ServerClaim) *metalv1.ClaimReference {
	return &metalv1.ClaimReference{
		ObjectReference: metalv1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name},
		UID:             claim.UID,
	}
}

// Refers reports whether the server is reserved for the claim. A reference with no
// UID, as metal-operator and people write them, goes by the name.
func Refers(server *metalv1.Server, claim *metalv1.ServerClaim) bool {
	ref := server.Spec.ServerClaimRef
	if ref == nil || ref.Namespace != claim.Namespace || ref.Name != claim.Name {
		return false
	}
	return ref.UID == claim.UID || (ref.UID == "" && server.Status.State != metalv1.ServerReleased)
}

// Holds reports whether the claim and the server name each other.
func Holds(claim *metalv1.ServerClaim, server *metalv1.Server) bool {
	return server != nil && claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name == server.Name && Refers(server, claim)
}
