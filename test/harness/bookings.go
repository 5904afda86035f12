package harness

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// Bookings checks that no server is ever shared. It takes every write to servers and claims, in the order of the store.
type Bookings struct {
	// Reservations counts how often a server was given to a claim.
	Reservations int

	holders map[string]types.UID
	claims  map[types.UID]*metalv1.ServerClaim
}

// NewBookings starts with no servers and no claims.
func NewBookings() *Bookings {
	return &Bookings{holders: map[string]types.UID{}, claims: map[types.UID]*metalv1.ServerClaim{}}
}

// NoteClaim fails if the claim is bound to a server that is not its own.
func (b *Bookings) NoteClaim(claim *metalv1.ServerClaim, isGone bool) error {
	b.claims[claim.UID] = claim
	if isGone {
		delete(b.claims, claim.UID)
	} else if ref := claim.Status.ClaimedServerRef; ref != nil && claim.DeletionTimestamp == nil && b.holders[ref.Name] != claim.UID {
		return fmt.Errorf("claim %s is Bound to %s, which is not reserved for it", claim.Name, ref.Name)
	}
	return nil
}

// NoteServer fails if the server is taken from a claim that wants it, or is given away running or as a claim's second.
func (b *Bookings) NoteServer(server *metalv1.Server) error {
	before, now := b.holders[server.Name], cmp.Or(server.Spec.ServerClaimRef, &metalv1.ClaimReference{}).UID
	if now == before {
		return nil
	}
	b.holders[server.Name] = now
	lost := b.claims[before]
	if lost != nil && lost.DeletionTimestamp == nil && (lost.Spec.ServerRef == nil || lost.Spec.ServerRef.Name == server.Name) {
		return fmt.Errorf("%s was taken from claim %s", server.Name, lost.Name)
	} else if now == "" {
		return nil
	}
	b.Reservations++
	for other, holder := range b.holders {
		if holder == now && other != server.Name {
			return fmt.Errorf("claim %s has both %s and %s", server.Spec.ServerClaimRef.Name, other, server.Name)
		}
	}
	if server.Status.PowerState == string(metalv1.PowerOn) {
		return fmt.Errorf("%s was given to claim %s while it ran", server.Name, server.Spec.ServerClaimRef.Name)
	}
	return nil
}
