package ownership

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/digest"
)

// Peers are the other sites of a zone that have joined the same hub. Only among those does a namespace stand for the same team.
type Peers interface {
	// Users returns, for each that has a Gslb for exactly that name, what UsersOf gave there.
	Users(name string) [][]string
	// AreHeard is false just after a start, while one of them has neither answered nor been given up.
	AreHeard() bool
}

// UsersOf tells peers which namespaces may use a Gslb's host. It has digests, since anyone can ask a site for its offers.
func UsersOf(holder metav1.Object) []string {
	users := []string{userDigest(holder.GetNamespace())}
	for _, namespace := range api.SplitNames(holder.GetAnnotations()[api.AllowedNamespacesAnnotation]) {
		users = append(users, userDigest(namespace))
	}
	return users[:min(len(users), maxUsers)]
}

// maxUsers keeps an offer small. A longer list belongs on the ZoneDelegation.
const maxUsers = 20

func userDigest(namespace string) string { return digest.Short(namespace, 6) }

// unlessHeldElsewhere drops the claims that a peer rules out, so that they do not in turn keep out the namespace that has the name there.
func (r Rules) unlessHeldElsewhere(subject string, claims []Claim) []Claim {
	return slices.DeleteFunc(claims, func(claim Claim) bool {
		return claim.Standing != Serving && r.heldElsewhere(subject, claim.GetNamespace(), claim.Standing == New) != ""
	})
}

// heldElsewhere returns the name by which a peer's Gslb keeps the namespace from the subject, or nothing.
func (r Rules) heldElsewhere(subject, namespace string, isForGslb bool) string {
	if r.Peers == nil {
		return ""
	}
	if isForGslb && !r.Peers.AreHeard() {
		// Once served, the Gslb would keep the host, whatever the peer then says.
		return subject
	}
	names := []string{subject}
	for name, found := subject, true; found && r.contains(name); _, name, found = strings.Cut(name, ".") {
		if name != r.ZoneName || !isForGslb {
			names = append(names, wildcardPrefix+name)
		}
	}
	mayUse := func(users []string) bool {
		return slices.Contains(users, userDigest(namespace)) || slices.Contains(users, userDigest("*"))
	}
	for _, name := range names {
		switch sites := r.Peers.Users(name); {
		case slices.ContainsFunc(sites, mayUse):
			return ""
		case len(sites) > 0:
			return name
		}
	}
	return ""
}
