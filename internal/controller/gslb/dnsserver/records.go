package dnsserver

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// Group is addresses that are answered together.
type Group struct {
	Weight    uint32
	Addresses []netip.Addr
}

// Locator tells where an address is.
type Locator interface {
	// Locate returns the address's places, most specific first, and the length of the prefix that shares them.
	Locate(netip.Addr) (places []string, bits int)
}

// Records is what one name holds.
type Records struct {
	// Groups are the addresses. If any has a weight, each query draws one of those; otherwise it gets all.
	Groups []Group
	// Locator, if set, narrows an answer to the addresses in the client's place.
	Locator    Locator
	AddressTTL uint32

	Texts   []string
	TextTTL uint32

	// Alias, if set, is a CNAME's target, and the only record.
	Alias    string
	AliasTTL uint32

	// Pending makes the name answer SERVFAIL, which resolvers try elsewhere and do not keep.
	Pending bool
}

// Equal reports whether both give the same answers.
func (r Records) Equal(other Records) bool {
	sameAddresses := r.AddressTTL == other.AddressTTL && r.Locator == other.Locator && slices.EqualFunc(r.Groups, other.Groups, Group.equal)
	sameTexts := r.TextTTL == other.TextTTL && slices.Equal(r.Texts, other.Texts)
	sameAlias := r.AliasTTL == other.AliasTTL && r.Alias == other.Alias
	return r.Pending == other.Pending && sameAddresses && sameTexts && sameAlias
}

func (g Group) equal(other Group) bool {
	return g.Weight == other.Weight && slices.Equal(g.Addresses, other.Addresses)
}

// Name is a name with its records packed for the wire. It never changes.
type Name struct {
	wire         string
	ipv4, ipv6   addressSet
	texts, alias recordSet
	pending      bool
}

// recordSet holds records whose owner is a pointer to the question's name.
type recordSet struct {
	packed string
	count  int
}

type addressSet struct {
	all recordSet
	// drawn has the groups with a weight.
	drawn []weighted
	// near has the records in each place.
	near    map[string]recordSet
	locator Locator
}

type weighted struct {
	recordSet

	// below is the sum of the weights up to and including this group's.
	below uint32
}

// Pack prepares a name. One with no records does not exist, even beneath a wildcard.
func Pack(name string, records Records) (*Name, error) {
	wire, err := wireName(name)
	if err != nil {
		return nil, err
	}
	packed := &Name{wire: wire, pending: records.Pending}
	if records.Alias != "" {
		target, err := wireName(records.Alias)
		packed.alias.add(dns.TypeCNAME, records.AliasTTL, []byte(target))
		return packed, err
	}
	packed.ipv4, packed.ipv6 = packAddresses(records, netip.Addr.Is4), packAddresses(records, netip.Addr.Is6)
	// With many names, most of a query's time goes to cache misses. Storing the usual answer beside the key saves one.
	both := wire + packed.ipv4.all.packed
	packed.wire, packed.ipv4.all.packed = both[:len(wire)], both[len(wire):]
	for _, text := range records.Texts {
		packed.texts.add(dns.TypeTXT, records.TextTTL, textData(text))
	}
	return packed, nil
}

func (n *Name) isEmpty() bool {
	return n.ipv4.all.count+n.ipv6.all.count+n.texts.count+n.alias.count == 0 && !n.pending
}

func wireName(name string) (string, error) {
	var buffer [maxName]byte
	size, err := dns.PackDomainName(dns.CanonicalName(name), buffer[:], 0, nil, false)
	if err != nil {
		return "", err
	}
	return string(buffer[:size]), nil
}

// textData splits a text into the strings of one TXT record.
func textData(text string) (data []byte) {
	if text == "" {
		return []byte{0}
	}
	for piece := range slices.Chunk([]byte(text), 255) {
		data = append(append(data, byte(len(piece))), piece...)
	}
	return data
}

func (s *recordSet) add(recordType uint16, ttl uint32, data []byte) {
	s.packed += string(appendFields([]byte{pointerTag, headerSize}, recordType, ttl, data))
	s.count++
}

// appendFields writes a record from its type on.
func appendFields(out []byte, recordType uint16, ttl uint32, data []byte) []byte {
	out = be.AppendUint16(out, recordType)
	out = be.AppendUint16(out, dns.ClassINET)
	out = be.AppendUint32(out, ttl)
	out = be.AppendUint16(out, uint16(len(data)))
	return append(out, data...)
}

func addressRecords(addresses []netip.Addr, ttl uint32) (set recordSet) {
	slices.SortFunc(addresses, netip.Addr.Compare)
	for _, address := range slices.Compact(addresses) {
		recordType := dns.TypeAAAA
		if address.Is4() {
			recordType = dns.TypeA
		}
		set.add(recordType, ttl, address.AsSlice())
	}
	return set
}

func packAddresses(records Records, inFamily func(netip.Addr) bool) (set addressSet) {
	var all []netip.Addr
	var sum uint32
	for _, group := range records.Groups {
		addresses := slices.DeleteFunc(slices.Clone(group.Addresses), func(a netip.Addr) bool { return !inFamily(a) })
		all = append(all, addresses...)
		if len(addresses) > 0 && group.Weight > 0 {
			sum += group.Weight
			set.drawn = append(set.drawn, weighted{addressRecords(addresses, records.AddressTTL), sum})
		}
	}
	if records.Locator != nil {
		set.locator = records.Locator
		set.near = packByPlace(all, records)
	}
	set.all = addressRecords(all, records.AddressTTL)
	return set
}

func packByPlace(addresses []netip.Addr, records Records) map[string]recordSet {
	byPlace := map[string][]netip.Addr{}
	for _, address := range addresses {
		places, _ := records.Locator.Locate(address)
		for _, place := range places {
			byPlace[place] = append(byPlace[place], address)
		}
	}
	packed := map[string]recordSet{}
	for place, addresses := range byPlace {
		packed[place] = addressRecords(addresses, records.AddressTTL)
	}
	return packed
}

// choose returns one query's records, and the prefix of the client's subnet over which they hold.
func (s *addressSet) choose(q *query, source netip.Addr) (_ recordSet, scope int) {
	if len(s.drawn) > 0 {
		lot := rand.Uint32N(s.drawn[len(s.drawn)-1].below)
		for i := range s.drawn {
			if lot < s.drawn[i].below {
				return s.drawn[i].recordSet, 0
			}
		}
	}
	if len(s.near) == 0 {
		return s.all, 0
	}
	client, fromOption := q.subnetAddress()
	if !fromOption {
		client = source
	}
	places, bits := s.locator.Locate(client)
	if fromOption {
		scope = bits
	}
	for _, place := range places {
		if near, found := s.near[place]; found {
			return near, scope
		}
	}
	return s.all, scope
}
