// Package peers tells other sites what this one offers, through a [Publisher], and polls each of them as a [Peer].
//
// Between two berths, one TXT query for DIGEST-NONCE._berth.ZONE asks what has changed since the state with
// that digest. Other peers are asked for each host's localtargets name, as k8gb does.
package peers

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
)

// Offer is what a site says of one name.
type Offer struct {
	Health    k8gbv1.Health `json:"h,omitempty"`
	Addresses []netip.Addr  `json:"a,omitempty"`
	// HeldSites lists the sites that this one holds to the failback delay.
	HeldSites []string `json:"d,omitempty"`
	// Users stands for the namespaces that may use the name. Only the sites of a hub tell each other.
	Users []string `json:"u,omitempty"`
	// Texts are the TXT records of a challenge.
	Texts []string `json:"t,omitempty"`
}

// IsChallenge reports whether the name is one at which DNS-01 looks. Sites share those, since any may be asked.
func IsChallenge(name string) bool { return strings.HasPrefix(name, "_acme-challenge.") }

// KeyOf returns what stands for a name between sites. A host is hashed, so that nobody can list a zone's hosts.
func KeyOf(name string) string {
	if IsChallenge(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// TargetNames returns the names at which a site serves its own addresses for a host: k8gb's, and the form that
// takes a first label of any length. One that would be too long is left out.
func TargetNames(host string) (names []string) {
	const maxLabel, maxName = 63, 253
	for _, separator := range []string{"-", "."} {
		name := dnsserver.TargetsLabel + separator + host
		if len(name) <= maxName && strings.Index(name, ".") <= maxLabel && !strings.HasPrefix(host, "*") {
			names = append(names, name)
		}
	}
	return names
}

// HostOf returns the host that a name of TargetNames is for.
func HostOf(name string) (host string, isTargetName bool) {
	host, isTargetName = strings.CutPrefix(name, dnsserver.TargetsLabel+"-")
	if isTargetName {
		return host, true
	}
	return strings.CutPrefix(name, dnsserver.TargetsLabel+".")
}

// update is the answer to a poll.
type update struct {
	Tag    string `json:"tag"`
	Digest string `json:"digest"`
	// Whole is true if Offers is everything, and false if it is what changed since the digest that was asked about.
	Whole bool `json:"whole,omitempty"`
	// Offers has null for one that was withdrawn.
	Offers map[string]*Offer `json:"offers,omitempty"`
}

const (
	// partFormat is one message's text: the protocol, which part of how many, and a piece of the update's JSON in base64.
	partFormat = "berth1 %d/%d %s"
	partSize   = 60_000
	maxParts   = 500
)

func (u update) parts() (parts []string) {
	content, _ := json.Marshal(u) // It has nothing that JSON cannot hold.
	pieces := slices.Collect(slices.Chunk(base64.RawStdEncoding.AppendEncode(nil, content), partSize))
	for i, piece := range pieces {
		parts = append(parts, fmt.Sprintf(partFormat, i+1, len(pieces), piece))
	}
	return parts
}

var errMalformed = fmt.Errorf("its answer for %s is garbled", dnsserver.ExchangeLabel)

// readUpdate takes the first part, and calls next for each further one.
func readUpdate(first string, next func() (string, error)) (update, error) {
	encoded, err := joinParts(first, next)
	if err != nil {
		return update{}, err
	}
	content, err := base64.RawStdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return update{}, errMalformed
	}
	var u update
	if err := json.Unmarshal(content, &u); err != nil || !u.isValid() {
		return update{}, errMalformed
	}
	return u, nil
}

func joinParts(part string, next func() (string, error)) ([]byte, error) {
	var encoded []byte
	for expected := 1; ; expected++ {
		var number, count int
		var piece []byte
		_, err := fmt.Sscanf(part, partFormat, &number, &count, &piece)
		if err != nil || number != expected || number > count || count > maxParts {
			return nil, errMalformed
		}
		encoded = append(encoded, piece...)
		if number == count {
			return encoded, nil
		}
		part, err = next()
		if err != nil {
			return nil, err
		}
	}
}

func (u update) isValid() bool {
	for _, offer := range u.Offers {
		if offer != nil && slices.ContainsFunc(offer.Addresses, func(a netip.Addr) bool { return !a.IsValid() }) {
			return false
		}
	}
	return isDigest(u.Digest)
}
