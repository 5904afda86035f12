package dnsserver

import (
	"math/rand/v2"
	"net/netip"

	"github.com/miekg/dns"
)

const (
	// MaxUDPSize is the size that passes nearly every network without being fragmented.
	MaxUDPSize = 1232
	optSize    = 1 + recordFields
)

// answer is what a query gets, before it is written.
type answer struct {
	rcode   int
	records recordSet
	// recordSize is set for addresses, which are shuffled, and of which as many are sent as fit.
	recordSize int
	// zone is set if the answer is authoritative.
	zone  *zone
	scope int
}

// validate returns the code for a query that is not looked up, and otherwise success.
func validate(q *query, wellFormed bool) int {
	switch {
	case q.flags&opcodeBits != 0:
		return dns.RcodeNotImplemented
	case !wellFormed:
		return dns.RcodeFormatError
	case q.edns && q.version != 0:
		return dns.RcodeBadVers
	case q.question == nil, q.qtype == dns.TypeOPT, q.qtype == dns.TypeTSIG:
		return dns.RcodeFormatError
	case q.qclass != dns.ClassINET && q.qclass != dns.ClassANY, q.qtype == dns.TypeAXFR, q.qtype == dns.TypeIXFR:
		return dns.RcodeRefused
	case q.qtype == dns.TypeMAILA, q.qtype == dns.TypeMAILB, q.qtype == dns.TypeTKEY:
		return dns.RcodeNotImplemented
	}
	return dns.RcodeSuccess
}

func (n node) answer(q *query, source netip.Addr) answer {
	switch {
	case n.zone == nil:
		return answer{rcode: dns.RcodeRefused}
	case !n.exists:
		return answer{rcode: dns.RcodeNameError, zone: n.zone}
	case n.name.pending:
		return answer{rcode: dns.RcodeServerFailure}
	}
	a := answer{zone: n.zone}
	isApex := len(q.name()) == len(n.zone.wire)
	// ANY gets one set of records, as RFC 8482 allows.
	asks := func(recordType uint16) bool { return q.qtype == recordType || q.qtype == dns.TypeANY }
	switch {
	case isApex && asks(dns.TypeSOA):
		a.records = n.zone.soa
	case isApex && asks(dns.TypeNS):
		a.records = n.zone.nameServers
	case asks(dns.TypeA) && n.name.ipv4.all.count > 0:
		a.records, a.scope = n.name.ipv4.choose(q, source)
		a.recordSize = 2 + recordFields + 4
	case asks(dns.TypeAAAA) && n.name.ipv6.all.count > 0:
		a.records, a.scope = n.name.ipv6.choose(q, source)
		a.recordSize = 2 + recordFields + 16
	case asks(dns.TypeTXT) && n.name.texts.count > 0:
		a.records = n.name.texts
	case !isApex:
		a.records = n.name.alias
	}
	return a
}

// udpLimit is the size of the largest response that the sender takes.
func (q *query) udpLimit() int {
	if !q.edns {
		return dns.MinMsgSize
	}
	return min(max(int(q.udpSize), dns.MinMsgSize), MaxUDPSize)
}

// write packs the response into buffer, which needs room for limit bytes if nothing is to be allocated.
func (a *answer) write(buffer []byte, q *query, limit int) []byte {
	out := append(append(buffer[:0], make([]byte, headerSize)...), q.question...)
	flags := flagQR | q.flags&(opcodeBits|flagRD|flagCD) | uint16(a.rcode&0xf)
	if a.zone != nil {
		flags |= flagAA
	}
	room := limit - len(out)
	if q.edns {
		room -= optSize + subnetSize(q)
	}
	var answers, authorities int
	switch start := len(out); {
	case a.records.count > 0:
		packed := a.records.packed
		answers = a.records.count
		if len(packed) > room {
			// k8gb never retries over TCP, and does better with some addresses than with none.
			flags |= flagTC
			answers = 0
			if a.recordSize > 0 {
				answers = max(room, 0) / a.recordSize
			}
			packed = packed[:answers*a.recordSize]
		}
		out = append(out, packed...)
		if a.recordSize > 0 {
			shuffle(out[start:], a.recordSize)
		}
	case a.zone != nil && 2+len(a.zone.negative) > room:
		flags |= flagTC
	case a.zone != nil:
		owner := headerSize + len(q.name()) - len(a.zone.wire)
		out = be.AppendUint16(out, pointerTag<<8|uint16(owner))
		out = append(out, a.zone.negative...)
		authorities = 1
	}
	be.PutUint16(out, q.id)
	be.PutUint16(out[2:], flags)
	if q.question != nil {
		out[5] = 1
	}
	be.PutUint16(out[6:], uint16(answers))
	out[9] = byte(authorities)
	if q.edns {
		out[11] = 1
		out = a.appendOPT(out, q)
	}
	return out
}

// shuffle reorders address records, which differ only in their data.
func shuffle(records []byte, size int) {
	for i := len(records)/size - 1; i > 0; i-- {
		j := int(rand.Uint32N(uint32(i + 1)))
		for word := 2 + recordFields; word < size; word += 4 {
			one, other := (*[4]byte)(records[i*size+word:]), (*[4]byte)(records[j*size+word:])
			*one, *other = *other, *one
		}
	}
}

func subnetSize(q *query) int {
	if q.subnet == nil {
		return 0
	}
	return 4 + len(q.subnet)
}

func (a *answer) appendOPT(out []byte, q *query) []byte {
	var flags byte
	if q.dnssecOK {
		flags = 0x80
	}
	// The owner is the root. The class holds the size, and the TTL holds the code's upper bits, the version and the flags.
	out = append(out, 0)
	out = be.AppendUint16(out, dns.TypeOPT)
	out = be.AppendUint16(out, MaxUDPSize)
	out = append(out, byte(a.rcode>>4), 0, flags, 0)
	out = be.AppendUint16(out, uint16(subnetSize(q)))
	if q.subnet != nil {
		// The option is echoed, with the scope in its fourth byte.
		out = be.AppendUint16(out, dns.EDNS0SUBNET)
		out = be.AppendUint16(out, uint16(len(q.subnet)))
		out = append(out, q.subnet[:3]...)
		out = append(out, byte(a.scope))
		out = append(out, q.subnet[4:]...)
	}
	return out
}
