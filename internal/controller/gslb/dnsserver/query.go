package dnsserver

import (
	"encoding/binary"
	"net/netip"

	"github.com/miekg/dns"
)

const (
	headerSize = 12
	maxName    = 255
	maxLabel   = 63
	// recordFields is the size of a record's type, class, TTL and length.
	recordFields = 10

	flagQR     = 1 << 15
	flagAA     = 1 << 10
	flagTC     = 1 << 9
	flagRD     = 1 << 8
	flagCD     = 1 << 4
	opcodeBits = 0xf << 11
	pointerTag = 0xc0
)

var be = binary.BigEndian

// query is a parsed packet. Its slices point into the packet, so that parsing allocates nothing.
type query struct {
	id, flags uint16
	// question is the name, type and class as they were sent; nil if they could not be read.
	question      []byte
	qtype, qclass uint16

	edns, dnssecOK bool
	version        uint8
	udpSize        uint16
	// subnet is the data of the client subnet option, if there is one.
	subnet []byte
	signed bool

	lowered [maxName]byte
}

// name returns the question's name in wire form and lower case.
func (q *query) name() []byte { return q.lowered[:len(q.question)-4] }

// parse reads a packet that has a whole header, and reports whether it is well formed.
func (q *query) parse(packet []byte) bool {
	q.id, q.flags = be.Uint16(packet), be.Uint16(packet[2:])
	q.question = nil
	q.subnet = nil
	q.edns = false
	q.signed = false
	offset := headerSize
	switch questions := be.Uint16(packet[4:]); {
	case questions > 1:
		return false
	case questions == 1:
		if !q.parseQuestion(packet[offset:]) {
			return false
		}
		offset += len(q.question)
	}
	additional := int(be.Uint16(packet[10:]))
	for left := int(be.Uint16(packet[6:])) + int(be.Uint16(packet[8:])) + additional; left > 0; left-- {
		fields := skipName(packet, offset)
		data := fields + recordFields
		if data > len(packet) {
			return false
		}
		end := data + int(be.Uint16(packet[data-2:]))
		if end > len(packet) {
			return false
		}
		switch be.Uint16(packet[fields:]) {
		case dns.TypeOPT:
			if q.edns || left > additional || packet[offset] != 0 || !q.parseOPT(packet[fields:end]) {
				return false
			}
		case dns.TypeTSIG:
			if left != 1 || additional == 0 {
				return false
			}
			q.signed = true
		}
		offset = end
	}
	return offset == len(packet)
}

// parseQuestion takes no compression: there is nothing before the question to point to.
func (q *query) parseQuestion(rest []byte) bool {
	for offset := 0; offset < len(rest); {
		size := int(rest[offset])
		end := offset + 1 + size
		if size > maxLabel || end > maxName || end+4 > len(rest) {
			return false
		}
		// A label's size is below 'A', and so passes unchanged.
		for ; offset < end; offset++ {
			c := rest[offset]
			if c-'A' < 26 {
				c += 'a' - 'A'
			}
			q.lowered[offset] = c
		}
		if size == 0 {
			q.question = rest[:end+4]
			q.qtype = be.Uint16(rest[end:])
			q.qclass = be.Uint16(rest[end+2:])
			return true
		}
	}
	return false
}

// skipName returns the offset after a name, which is past the packet's end if the name is broken.
func skipName(packet []byte, offset int) int {
	for offset < len(packet) {
		switch size := int(packet[offset]); {
		case size == 0:
			return offset + 1
		case size >= pointerTag:
			return offset + 2
		case size > maxLabel:
			return len(packet)
		default:
			offset += 1 + size
		}
	}
	return offset
}

func (q *query) parseOPT(record []byte) bool {
	q.edns = true
	q.udpSize = be.Uint16(record[2:])
	q.version = record[5]
	q.dnssecOK = record[6]&0x80 != 0
	if q.version != 0 {
		// Another version's options may have another form.
		return true
	}
	for options := record[recordFields:]; len(options) > 0; {
		if len(options) < 4 {
			return false
		}
		end := 4 + int(be.Uint16(options[2:]))
		if end > len(options) {
			return false
		}
		if be.Uint16(options) == dns.EDNS0SUBNET {
			if q.subnet != nil || !isSubnet(options[4:end]) {
				return false
			}
			q.subnet = options[4:end]
		}
		options = options[end:]
	}
	return true
}

// The address families of the client subnet option. Older versions of dig send none with a length of 0.
const (
	familyNone = iota
	familyIPv4
	familyIPv6
)

// isSubnet checks what RFC 7871 asks of a query's option.
func isSubnet(option []byte) bool {
	if len(option) < 4 {
		return false
	}
	family := be.Uint16(option)
	bits := int(option[2])
	scope := option[3]
	address := option[4:]
	longest := [...]int{familyNone: 0, familyIPv4: 32, familyIPv6: 128}
	if family > familyIPv6 || bits > longest[family] || scope != 0 || len(address) != (bits+7)/8 {
		return false
	}
	return bits%8 == 0 || address[len(address)-1]<<(bits%8) == 0
}

// subnetAddress returns the client's address from the option, unless that is absent or withholds it.
func (q *query) subnetAddress() (netip.Addr, bool) {
	if q.subnet == nil || q.subnet[2] == 0 {
		return netip.Addr{}, false
	}
	var address [16]byte
	copy(address[:], q.subnet[4:])
	if be.Uint16(q.subnet) == familyIPv4 {
		return netip.AddrFrom4([4]byte(address[:4])), true
	}
	return netip.AddrFrom16(address), true
}
