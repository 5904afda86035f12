package dnsserver

import (
	"bytes"
	"iter"
	"strings"

	"github.com/miekg/dns"
)

// Zone is a zone to answer for.
type Zone struct {
	Name        string
	NameServers []string
	// NameServerTTL is also that of the SOA record.
	NameServerTTL, NegativeTTL uint32
}

// The SOA's timers are k8gb's. No secondary reads them, and the serial is fixed so that all sites agree on it.
const soaSerial, soaRefresh, soaRetry, soaExpire = 1, 7200, 1800, 86400

const (
	// ExchangeLabel is the label beneath a zone under which the server's Exchange answers.
	ExchangeLabel = "_berth"
	// TargetsLabel begins the names at which a site tells k8gb its own addresses.
	TargetsLabel = "localtargets"

	wildcardLabel = "\x01*"
)

type zone struct {
	name, wire       string
	soa, nameServers recordSet
	// negative is the SOA of a negative answer, without its owner.
	negative []byte
}

type node struct {
	zone *zone
	name *Name
	// exists is false for a name that is listed only to keep a wildcard off it.
	exists, isExchange bool
}

// Index holds everything that the server answers from. It never changes.
type Index struct{ nodes map[string]node }

var noRecords = &Name{}

// NewIndex takes about size names, and leaves out those that are in no zone.
func NewIndex(zones []Zone, names iter.Seq[*Name], size int) (*Index, error) {
	x := &Index{nodes: make(map[string]node, size)}
	for _, given := range zones {
		packed, err := packZone(given)
		if err != nil {
			return nil, err
		}
		x.nodes[packed.wire] = node{zone: packed, name: noRecords, exists: true}
		exchange := string(rune(len(ExchangeLabel))) + ExchangeLabel + packed.wire
		x.nodes[exchange] = node{zone: packed, name: noRecords, exists: true, isExchange: true}
	}
	// A zone may be further than one label beneath another.
	for _, given := range zones {
		wire, _ := wireName(given.Name)
		x.zoneOf(parentOf(wire), true)
	}
	for name := range names {
		n := x.nodes[name.wire]
		n.name = name
		n.exists = n.exists || !name.isEmpty()
		if inherited := x.zoneOf(parentOf(name.wire), n.exists); n.zone == nil {
			n.zone = inherited
		}
		if n.zone != nil {
			x.nodes[name.wire] = n
		}
	}
	return x, nil
}

func parentOf[Wire string | []byte](name Wire) Wire { return name[1+name[0]:] }

// zoneOf finds a name's zone. If asked, it makes the name and those above it exist, as empty non-terminals.
func (x *Index) zoneOf(name string, create bool) *zone {
	if name == "" {
		return nil
	}
	n, listed := x.nodes[name]
	if n.exists {
		return n.zone
	}
	n.zone = x.zoneOf(parentOf(name), create)
	if n.zone != nil && create {
		n.exists = true
		if !listed {
			n.name = noRecords
		}
		x.nodes[name] = n
	}
	return n.zone
}

func packZone(given Zone) (*zone, error) {
	wire, err := wireName(given.Name)
	if err != nil {
		return nil, err
	}
	z := &zone{name: strings.TrimSuffix(dns.CanonicalName(given.Name), "."), wire: wire}
	primary := wire
	for i, name := range given.NameServers {
		target, err := wireName(name)
		if err != nil {
			return nil, err
		}
		z.nameServers.add(dns.TypeNS, given.NameServerTTL, []byte(target))
		if i == 0 {
			primary = target
		}
	}
	soa := []byte(primary + "\x0ahostmaster" + wire)
	for _, number := range []uint32{soaSerial, soaRefresh, soaRetry, soaExpire, given.NegativeTTL} {
		soa = be.AppendUint32(soa, number)
	}
	z.soa.add(dns.TypeSOA, max(given.NameServerTTL, given.NegativeTTL), soa)
	z.negative = appendFields(nil, dns.TypeSOA, given.NegativeTTL, soa)
	return z, nil
}

// find returns a name's node, or that of the wildcard that stands for it. Its zone is nil outside all zones.
//
// Unlike RFC 4592, an empty non-terminal does not keep a wildcard off itself or the names beneath it.
// Otherwise a TXT record for a certificate would take the host that it is for out of the wildcard.
func (x *Index) find(name []byte) node {
	found, listed := x.nodes[string(name)]
	if listed && !found.isImplied(name) {
		found.isExchange = false
		return found
	}
	for above := parentOf(name); len(above) > 0; above = parentOf(above) {
		encloser := x.nodes[string(above)]
		if !encloser.exists {
			continue
		}
		// A peer would take a wildcard's answer, which may hold its own addresses, for ours.
		found.zone, found.isExchange = encloser.zone, encloser.isExchange
		if found.isExchange || isTargetName(name) {
			return found
		}
		var buffer [maxName + len(wildcardLabel)]byte
		if wildcard := x.nodes[string(append(append(buffer[:0], wildcardLabel...), above...))]; wildcard.exists {
			return wildcard
		}
		if !encloser.isImplied(above) {
			break
		}
	}
	return found
}

// isImplied reports whether the name exists only because of those beneath it.
func (n node) isImplied(name []byte) bool {
	return n.name == noRecords && !n.isExchange && len(name) != len(n.zone.wire)
}

func isTargetName(name []byte) bool {
	rest, found := bytes.CutPrefix(name[1:1+name[0]], []byte(TargetsLabel))
	return found && (len(rest) == 0 || rest[0] == '-')
}
