package dnsserver

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/tsig"
)

// FuzzRespond holds the parser and the responses to miekg/dns.
func FuzzRespond(f *testing.F) {
	cookie := &dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"}
	for _, query := range []*dns.Msg{
		question("App.z.test", dns.TypeA),
		question("many.z.test", dns.TypeANY).SetEdns0(700, true),
		question("x._berth.z.test", dns.TypeTXT),
		withOptions(question("geo.z.test", dns.TypeA), rawSubnet(0, 1, 12, 0, 9, 16), cookie),
		withOptions(question("x.wild.z.test", dns.TypeAAAA), rawSubnet(0, 2, 16, 0, 0x20, 1)),
		question("z.test", dns.TypeNS).SetTsig("sites.", dns.HmacSHA256, 300, 1),
		new(dns.Msg).SetIxfr("z.test.", 1, "ns.", "mail."),
	} {
		packet, err := query.Pack()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(packet, false)
	}
	key, _ := tsig.Parse("sites:c2VjcmV0")
	server := &Server{config: Config{Key: key, Exchange: func(_, _ string, limit int, _ bool) []string {
		return []string{string(bytes.Repeat([]byte("x"), max(limit, 0)))}
	}}}
	server.Publish(testIndex(f))
	f.Fuzz(func(t *testing.T, packet []byte, overTCP bool) {
		r, sent := &responder{Server: server, overTCP: overTCP}, bytes.Clone(packet)
		out := r.respond(packet, make([]byte, MaxUDPSize), netip.IPv6Loopback())
		if !bytes.Equal(packet, sent) {
			t.Fatal("the packet was edited")
		}
		if isQuery := len(packet) >= headerSize && packet[2] < 0x80; !isQuery || out == nil {
			if (isQuery && !r.query.signed) || out != nil {
				t.Fatalf("the response is %x", out)
			}
			return
		}
		var response dns.Msg
		if err := response.Unpack(out); err != nil || !response.Response || response.RecursionAvailable || response.Id != be.Uint16(packet) {
			t.Fatalf("the response %x is wrong: %v", out, err)
		}
		if !overTCP && len(out) > r.query.udpLimit() {
			t.Fatalf("the response has %d bytes", len(out))
		}
		compareWithOracle(t, packet, &response)
	})
}

func compareWithOracle(t *testing.T, packet []byte, response *dns.Msg) {
	var q query
	var oracle dns.Msg
	accepted := q.parse(packet)
	// berth skips the data of records and options that it has no use for, which the oracle may refuse.
	if oracle.Unpack(packet) != nil {
		if accepted && be.Uint32(packet[6:]) == 0 && be.Uint16(packet[10:]) == 0 {
			t.Fatal("a bad question was accepted")
		}
		return
	}
	if !accepted {
		// The oracle forgives wrong counts and trailing bytes, which packing again corrects.
		if again, err := oracle.Pack(); err == nil && isPlain(&oracle) && !q.parse(again) {
			t.Fatalf("this was refused:\n%s", &oracle)
		}
		return
	}
	if !slices.Equal(oracle.Question, response.Question) {
		t.Fatalf("%v was answered as %v", oracle.Question, response.Question)
	}
	if q.question != nil {
		name, _, err := dns.UnpackDomainName(q.name(), 0)
		asked := oracle.Question[0]
		if err != nil || name != dns.CanonicalName(asked.Name) || q.qtype != asked.Qtype || q.qclass != asked.Qclass {
			t.Fatalf("%v was read as %s %d %d", asked, name, q.qtype, q.qclass)
		}
	}
	opt := oracle.IsEdns0()
	if q.edns != (opt != nil) || q.edns != (response.IsEdns0() != nil) || q.signed != (oracle.IsTsig() != nil) {
		t.Fatalf("EDNS %t and TSIG %t were read from:\n%s", q.edns, q.signed, &oracle)
	}
	if opt == nil {
		return
	}
	if q.udpSize != opt.UDPSize() || q.version != opt.Version() || q.dnssecOK != opt.Do() {
		t.Fatalf("%s was read as %d, %d, %t", opt, q.udpSize, q.version, q.dnssecOK)
	}
	for _, option := range opt.Option {
		if subnet, ok := option.(*dns.EDNS0_SUBNET); ok && q.version == 0 {
			if address, given := q.subnetAddress(); given != (subnet.SourceNetmask > 0) || (given && !subnet.Address.Equal(address.AsSlice())) {
				t.Fatalf("%s was read as %s", subnet, address)
			}
		}
	}
}

// isPlain reports whether a message has one question, and at most an OPT record that berth has no cause to refuse.
func isPlain(m *dns.Msg) bool {
	if len(m.Question) != 1 || len(m.Answer)+len(m.Ns) > 0 || len(m.Extra) > 1 {
		return false
	}
	if len(m.Extra) == 0 {
		return true
	}
	opt := m.IsEdns0()
	isSubnetOption := func(option dns.EDNS0) bool { return option.Option() == dns.EDNS0SUBNET }
	return opt != nil && opt.Hdr.Name == "." && !slices.ContainsFunc(opt.Option, isSubnetOption)
}
