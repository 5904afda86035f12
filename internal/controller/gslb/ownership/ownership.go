// Package ownership decides which namespace holds a DNS name, and so whether another may use it. It does no I/O.
//
// A namespace holds the hosts of its Gslbs, and the names at which its DNSEndpoints have addresses or an alias. With a name it holds
// the wildcard below that, and the other way round, since one DNS-01 challenge gives the certificates for both.
// With a wildcard it holds every name that the wildcard would answer for. That of a whole zone leaves other Gslbs their hosts,
// or the first team to ask for it would shut all others out.
package ownership

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const wildcardPrefix = "*."

// Standing orders the claims to one name. The lowest comes first.
type Standing int

// The standings.
const (
	// Serving is that of a Gslb whose status shows that it is answered for the name. Nothing takes that from it.
	Serving Standing = iota
	// Static is that of a DNSEndpoint.
	Static
	// New is that of any other Gslb. Age alone would let an old Gslb take any name by an edit.
	New
)

// Claim is an object that asks for a name.
type Claim struct {
	metav1.Object

	Standing Standing
}

// Names has the claims of a site.
type Names interface {
	// Claims returns those to exactly that name, in a new slice.
	Claims(name string) []Claim
	// Children returns the claimed names that have one more label.
	Children(name string) []string
}

// Rules apply to the names of one zone.
type Rules struct {
	Names Names
	// Zone is the ZoneDelegation, whose annotation names the namespaces that may use any name.
	Zone     metav1.Object
	ZoneName string
	// Peers is nil outside a running site.
	Peers Peers
}

// RulesOf returns those of a zone, with no peers.
func RulesOf(zone *k8gbv1.ZoneDelegation, names Names) Rules {
	return Rules{Names: names, Zone: zone, ZoneName: source.ZoneName(zone)}
}

func (r Rules) contains(name string) bool { return strings.HasSuffix("."+name, "."+r.ZoneName) }

// HeldByOther returns the name by which another namespace keeps this one from using a name. It is empty if none does.
func (r Rules) HeldByOther(name, namespace string) string {
	if api.AllowsNamespace(r.Zone, namespace) {
		return ""
	}
	subject, isAbout := Subject(name)
	holder, heldName := r.holderOf(subject)
	isOwn := func(claim Claim) bool { return claim.Standing == Serving && claim.GetNamespace() == namespace }
	claims := r.claimsOf(subject)
	if at := slices.IndexFunc(claims, isOwn); at >= 0 {
		holder = &claims[at]
	}
	if holder != nil && !api.AllowsNamespace(holder, namespace) {
		return heldName
	}
	if holder == nil || holder.Standing != Serving {
		isOwnGslb := func(claim Claim) bool { return claim.Standing == New && claim.GetNamespace() == namespace }
		if heldName := r.heldElsewhere(subject, namespace, slices.ContainsFunc(claims, isOwnGslb)); heldName != "" {
			return heldName
		}
	}
	if !isAbout {
		return ""
	}
	// A challenge also gives a certificate for every name one label below. A younger one blocks nothing, or anyone could end a renewal.
	for _, child := range slices.Sorted(slices.Values(r.Names.Children(subject))) {
		other, _ := r.holderOf(child)
		if other != nil && !api.AllowsNamespace(other, namespace) && (holder == nil || objectmeta.OlderFirst(other, holder) < 0) {
			return child
		}
	}
	return ""
}

// Subject returns the name that a record is about, with no wildcard. IsAbout is set if the record's own name
// has labels with an underscore before that, as those by which authorities check who controls a host do.
func Subject(name string) (subject string, isAbout bool) {
	if host, isTargetName := peers.HostOf(name); isTargetName {
		name = host
	}
	for strings.HasPrefix(name, "_") && strings.Contains(name, ".") {
		_, name, _ = strings.Cut(name, ".")
		isAbout = true
	}
	return strings.TrimPrefix(name, wildcardPrefix), isAbout
}

// holderOf goes down from the top, since a wildcard counts only if the wildcards above it allow it. It returns nil for a free name.
func (r Rules) holderOf(name string) (holder *Claim, heldName string) {
	labels := strings.Split(name, ".")
	for start := len(labels) - 1; start > 0; start-- {
		parent := strings.Join(labels[start:], ".")
		if !r.contains(parent) {
			continue
		}
		wildcards := r.unlessHeldElsewhere(parent, r.Names.Claims(wildcardPrefix+parent))
		if len(wildcards) == 0 {
			continue
		}
		above, aboveName := holder, heldName
		if own := r.first(r.unlessHeldElsewhere(parent, r.claimsOf(parent)), holder, heldName); own != nil {
			above, aboveName = own, parent
		}
		if wildcard := r.first(wildcards, above, aboveName); wildcard != nil {
			holder, heldName = wildcard, wildcardPrefix+parent
		}
	}
	if own := r.first(r.unlessHeldElsewhere(name, r.claimsOf(name)), holder, heldName); own != nil {
		return own, name
	}
	return holder, heldName
}

func (r Rules) claimsOf(name string) []Claim {
	return append(r.Names.Claims(name), r.Names.Claims(wildcardPrefix+name)...)
}

// first returns the foremost of the claims that the holder above them, which may be nil, does not rule out by the held name.
func (r Rules) first(claims []Claim, above *Claim, heldName string) *Claim {
	isOpenToGslbs := above != nil && heldName == wildcardPrefix+r.ZoneName && !api.AllowsNamespace(r.Zone, above.GetNamespace())
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Standing, b.Standing), objectmeta.OlderFirst(a.Object, b.Object))
	})
	for _, claim := range claims {
		namespace := claim.GetNamespace()
		isLetIn := claim.Standing == Serving || (claim.Standing == New && isOpenToGslbs)
		if above == nil || isLetIn || api.AllowsNamespace(above, namespace) || api.AllowsNamespace(r.Zone, namespace) {
			return &claim
		}
	}
	return nil
}
