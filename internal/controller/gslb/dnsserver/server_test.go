package dnsserver

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/tsig"
)

func group(weight uint32, texts ...string) Group {
	g := Group{Weight: weight}
	for _, text := range texts {
		g.Addresses = append(g.Addresses, netip.MustParseAddr(text))
	}
	return g
}

func plain(texts ...string) Records {
	return Records{Groups: []Group{group(0, texts...)}, AddressTTL: 20}
}

// byOctet places an IPv4 address by its second byte.
type byOctet struct{}

func (byOctet) Locate(address netip.Addr) ([]string, int) {
	return []string{fmt.Sprint(address.AsSlice()[1])}, 16
}

func testIndex(t testing.TB) *Index {
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprint("192.0.2.", i))
	}
	geo := plain("10.0.0.1", "10.1.0.1", "10.2.0.1")
	geo.Locator = byOctet{}
	weighted := []Group{group(3, "192.0.2.1", "192.0.2.2"), group(1, "192.0.2.3", "2001:db8::3"), group(0, "192.0.2.4")}
	var names []*Name
	for name, records := range map[string]Records{
		"z.test":                        plain("192.0.2.9"),
		"app.z.test":                    plain("192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1", "2001:db8::2"),
		"v4.z.test":                     plain("192.0.2.4"),
		"a.b.c.z.test":                  plain("192.0.2.5"),
		"many.z.test":                   plain(many...),
		"*.wild.z.test":                 plain("192.0.2.6"),
		"down.wild.z.test":              {},
		"_acme-challenge.a.wild.z.test": {Texts: []string{"token"}},
		"down.only.z.test":              {},
		"pending.z.test":                {Pending: true},
		"text.z.test":                   {Texts: []string{"one", strings.Repeat("x", 300)}, TextTTL: 7},
		"alias.z.test":                  {Alias: "Elsewhere.test", AliasTTL: 8},
		"geo.z.test":                    geo,
		"outside.test":                  plain("192.0.2.7"),
		"in.sub.deep.z.test":            plain("192.0.2.8"),
		"weighted.z.test":               {Groups: weighted},
	} {
		packed, err := Pack(name, records)
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, packed)
	}
	index, err := NewIndex([]Zone{
		{Name: "sub.deep.z.test", NameServers: []string{"ns3.test"}, NameServerTTL: 60, NegativeTTL: 5},
		{Name: "z.test", NameServers: []string{"ns1.test", "ns2.test"}, NameServerTTL: 60, NegativeTTL: 10},
	}, slices.Values(names), 0)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

func serve(t *testing.T, address string, config Config) *Server {
	s, err := Listen(address, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	s.Publish(testIndex(t))
	return s
}

func question(name string, recordType uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(name+".", recordType)
}

func exchange(t *testing.T, network, server string, query *dns.Msg) *dns.Msg {
	t.Helper()
	response, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(query, server)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

// summary gives the code, the flags that berth decides, and the sorted records of the two first sections.
func summary(response *dns.Msg) string {
	parts := []string{dns.RcodeToString[response.Rcode]}
	for _, flag := range []struct {
		name  string
		isSet bool
	}{{"aa", response.Authoritative}, {"tc", response.Truncated}, {"ra", response.RecursionAvailable}} {
		if flag.isSet {
			parts = append(parts, flag.name)
		}
	}
	for _, section := range [][]dns.RR{response.Answer, response.Ns} {
		var records []string
		for _, record := range section {
			records = append(records, strings.Join(strings.Fields(strings.Replace(record.String(), "\tIN\t", " ", 1)), " "))
		}
		slices.Sort(records)
		parts = append(parts, "["+strings.Join(records, ", ")+"]")
	}
	return strings.Join(parts, " ")
}

const (
	soa      = "SOA ns1.test. hostmaster.z.test. 1 7200 1800 86400 10"
	noData   = "NOERROR aa [] [z.test. 10 " + soa + "]"
	noDomain = "NXDOMAIN aa [] [z.test. 10 " + soa + "]"
)

func TestAnswers(t *testing.T) {
	longText := fmt.Sprintf("%q %q", strings.Repeat("x", 255), strings.Repeat("x", 45))
	cases := []struct {
		name       string
		recordType uint16
		want       string
	}{
		{"v4.z.test", dns.TypeA, "NOERROR aa [v4.z.test. 20 A 192.0.2.4] []"},
		{"V4.z.TeSt", dns.TypeA, "NOERROR aa [V4.z.TeSt. 20 A 192.0.2.4] []"},
		{"app.z.test", dns.TypeAAAA, "NOERROR aa [app.z.test. 20 AAAA 2001:db8::1, app.z.test. 20 AAAA 2001:db8::2] []"},
		{"v4.z.test", dns.TypeAAAA, noData},
		{"v4.z.test", dns.TypeSOA, noData},
		{"v4.z.test", dns.TypeNS, noData},
		{"v4.z.test", dns.TypeANY, "NOERROR aa [v4.z.test. 20 A 192.0.2.4] []"},
		{"z.test", dns.TypeSOA, "NOERROR aa [z.test. 60 " + soa + "] []"},
		{"z.test", dns.TypeNS, "NOERROR aa [z.test. 60 NS ns1.test., z.test. 60 NS ns2.test.] []"},
		{"z.test", dns.TypeA, "NOERROR aa [z.test. 20 A 192.0.2.9] []"},
		{"absent.z.test", dns.TypeA, noDomain},
		{"below.v4.z.test", dns.TypeA, noDomain},
		{"c.z.test", dns.TypeA, noData},
		{"b.c.z.test", dns.TypeANY, noData},
		{"deep.z.test", dns.TypeA, noData},
		{"x.sub.deep.z.test", dns.TypeA, "NXDOMAIN aa [] [sub.deep.z.test. 5 SOA ns3.test. hostmaster.sub.deep.z.test. 1 7200 1800 86400 5]"},
		{"x.y.wild.z.test", dns.TypeA, "NOERROR aa [x.y.wild.z.test. 20 A 192.0.2.6] []"},
		{"a.wild.z.test", dns.TypeA, "NOERROR aa [a.wild.z.test. 20 A 192.0.2.6] []"},
		{"b.a.wild.z.test", dns.TypeA, "NOERROR aa [b.a.wild.z.test. 20 A 192.0.2.6] []"},
		{"localtargetsx.wild.z.test", dns.TypeA, "NOERROR aa [localtargetsx.wild.z.test. 20 A 192.0.2.6] []"},
		{"wild.z.test", dns.TypeA, noData},
		{"down.wild.z.test", dns.TypeA, noDomain},
		{"only.z.test", dns.TypeA, noDomain},
		{"localtargets-x.wild.z.test", dns.TypeA, noDomain},
		{"pending.z.test", dns.TypeA, "SERVFAIL [] []"},
		{"text.z.test", dns.TypeTXT, `NOERROR aa [text.z.test. 7 TXT "one", text.z.test. 7 TXT ` + longText + "] []"},
		{"alias.z.test", dns.TypeA, "NOERROR aa [alias.z.test. 8 CNAME elsewhere.test.] []"},
		{"outside.test", dns.TypeA, "REFUSED [] []"},
		{"notz.test", dns.TypeA, "REFUSED [] []"},
		{`v4\.z.test`, dns.TypeA, "REFUSED [] []"},
		{"", dns.TypeNS, "REFUSED [] []"},
		{"z.test", dns.TypeAXFR, "REFUSED [] []"},
		{"z.test", dns.TypeIXFR, "REFUSED [] []"},
	}
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		server := serve(t, address, Config{}).Addr().String()
		for _, network := range []string{"udp", "tcp"} {
			for _, c := range cases {
				query := question(c.name, c.recordType)
				response := exchange(t, network, server, query)
				echoesQuery := response.Question[0] == query.Question[0] && response.IsEdns0() == nil && response.RecursionDesired
				if got := summary(response); got != c.want || !echoesQuery {
					t.Errorf("%s %s over %s at %s:\n got %s\nwant %s\n%s", c.name, dns.TypeToString[c.recordType], network, address, got, c.want, response)
				}
			}
		}
	}
}

func withOptions(query *dns.Msg, options ...dns.EDNS0) *dns.Msg {
	query.SetEdns0(4096, false).IsEdns0().Option = options
	return query
}

func rawSubnet(data ...byte) dns.EDNS0 { return &dns.EDNS0_LOCAL{Code: dns.EDNS0SUBNET, Data: data} }

func TestOddQueries(t *testing.T) {
	server := serve(t, "127.0.0.1:0", Config{}).Addr().String()
	for name, c := range map[string]struct {
		edit    func(*dns.Msg)
		rcode   int
		withOPT bool
	}{
		"EDNS":                    {func(m *dns.Msg) { withOptions(m) }, dns.RcodeSuccess, true},
		"an unknown option":       {func(m *dns.Msg) { withOptions(m, &dns.EDNS0_LOCAL{Code: 65001, Data: []byte{1}}) }, dns.RcodeSuccess, true},
		"EDNS version 1":          {func(m *dns.Msg) { withOptions(m).IsEdns0().SetVersion(1) }, dns.RcodeBadVers, true},
		"two OPTs":                {func(m *dns.Msg) { withOptions(withOptions(m)) }, dns.RcodeFormatError, true},
		"a subnet with more bits": {func(m *dns.Msg) { withOptions(m, rawSubnet(0, 1, 7, 0, 1)) }, dns.RcodeFormatError, true},
		"a subnet with a scope":   {func(m *dns.Msg) { withOptions(m, rawSubnet(0, 1, 8, 8, 10)) }, dns.RcodeFormatError, true},
		"an unknown family":       {func(m *dns.Msg) { withOptions(m, rawSubnet(0, 3, 0, 0)) }, dns.RcodeFormatError, true},
		"no question":             {func(m *dns.Msg) { m.Question = nil }, dns.RcodeFormatError, false},
		"two questions":           {func(m *dns.Msg) { m.Question = append(m.Question, m.Question...) }, dns.RcodeFormatError, false},
		"an update":               {func(m *dns.Msg) { withOptions(m).Opcode = dns.OpcodeUpdate }, dns.RcodeNotImplemented, true},
		"a notify":                {func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }, dns.RcodeNotImplemented, false},
		"the class CHAOS":         {func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }, dns.RcodeRefused, false},
	} {
		query := question("v4.z.test", dns.TypeA)
		c.edit(query)
		response := exchange(t, "udp", server, query)
		opt := response.IsEdns0()
		wrongHeader := response.Rcode != c.rcode || response.Opcode != query.Opcode
		wrongSections := (opt != nil) != c.withOPT || (len(response.Answer) > 0) != (c.rcode == dns.RcodeSuccess)
		wrongOPT := opt != nil && (opt.UDPSize() != 1232 || opt.Version() != 0 || len(opt.Option) > 0 || len(response.Extra) != 1)
		if wrongHeader || wrongSections || wrongOPT {
			t.Errorf("%s got:\n%s", name, response)
		}
	}
}

func TestClientSubnet(t *testing.T) {
	server := serve(t, "127.0.0.1:0", Config{}).Addr().String()
	for _, c := range []struct {
		name, subnet string
		recordType   uint16
		scope        uint8
		want         []string
	}{
		{"geo", "9.1.2.0/24", dns.TypeA, 16, []string{"10.1.0.1"}},
		{"geo", "9.7.0.0/16", dns.TypeA, 16, []string{"10.0.0.1", "10.1.0.1", "10.2.0.1"}},
		// The query comes from 127.0.0.1.
		{"geo", "0.0.0.0/0", dns.TypeA, 0, []string{"10.0.0.1"}},
		{"geo", "9.1.2.0/24", dns.TypeAAAA, 0, nil},
		{"v4", "2001:db8:8000::/33", dns.TypeA, 0, []string{"192.0.2.4"}},
		{"absent", "9.1.2.0/24", dns.TypeA, 0, nil},
	} {
		prefix := netip.MustParsePrefix(c.subnet)
		sent := &dns.EDNS0_SUBNET{
			Code:          dns.EDNS0SUBNET,
			Family:        familyIPv6,
			SourceNetmask: uint8(prefix.Bits()),
			Address:       prefix.Addr().AsSlice(),
		}
		if prefix.Addr().Is4() {
			sent.Family = familyIPv4
		}
		response := exchange(t, "udp", server, withOptions(question(c.name+".z.test", c.recordType), sent))
		echo := response.IsEdns0().Option[0].(*dns.EDNS0_SUBNET)
		got := addressesIn(response)
		slices.Sort(got)
		isEchoed := echo.Family == sent.Family && echo.SourceNetmask == sent.SourceNetmask && echo.Address.Equal(sent.Address)
		if !slices.Equal(got, c.want) || echo.SourceScope != c.scope || !isEchoed {
			t.Errorf("%s for %s got:\n%s", c.name, c.subnet, response)
		}
	}
}

func addressesIn(response *dns.Msg) (addresses []string) {
	for _, record := range response.Answer {
		addresses = append(addresses, dns.Field(record, 1))
	}
	return addresses
}

func TestTruncation(t *testing.T) {
	server := serve(t, "127.0.0.1:0", Config{}).Addr().String()
	for _, c := range []struct {
		network       string
		size, records int
	}{{"udp", 0, 30}, {"udp", 100, 29}, {"udp", 800, 47}, {"udp", 4096, 74}, {"tcp", 0, 100}} {
		query := question("many.z.test", dns.TypeA)
		if c.size > 0 {
			query.SetEdns0(uint16(c.size), false)
		}
		if response := exchange(t, c.network, server, query); len(response.Answer) != c.records || response.Truncated != (c.records < 100) {
			t.Errorf("%s with a size of %d got %d records, truncated %t", c.network, c.size, len(response.Answer), response.Truncated)
		}
	}
}

// tally counts the answers to many queries, each as its addresses in order.
func tally(t *testing.T, name string, recordType uint16, queries int) map[string]int {
	r := &responder{Server: &Server{}}
	r.Publish(testIndex(t))
	packet, _ := question(name, recordType).Pack()
	counts := map[string]int{}
	for range queries {
		var response dns.Msg
		if err := response.Unpack(r.respond(packet, nil, netip.Addr{})); err != nil {
			t.Fatal(err)
		}
		counts[strings.ReplaceAll(strings.Join(addressesIn(&response), " "), "192.0.2.", "")]++
	}
	return counts
}

func TestSharesOfAnswers(t *testing.T) {
	const queries = 24_000
	for _, c := range []struct {
		name       string
		recordType uint16
		shares     map[string]float64
	}{
		{"aPP.z.test", dns.TypeA, map[string]float64{
			"1 2 3": 1. / 6, "1 3 2": 1. / 6, "2 1 3": 1. / 6, "2 3 1": 1. / 6, "3 1 2": 1. / 6, "3 2 1": 1. / 6,
		}},
		{"app.z.test", dns.TypeAAAA, map[string]float64{"2001:db8::1 2001:db8::2": .5, "2001:db8::2 2001:db8::1": .5}},
		{"Weighted.z.test", dns.TypeA, map[string]float64{"1 2": .375, "2 1": .375, "3": .25}},
		{"weighted.z.test", dns.TypeAAAA, map[string]float64{"2001:db8::3": 1}},
	} {
		counts := tally(t, c.name, c.recordType, queries)
		if diff := cmp.Diff(slices.Sorted(maps.Keys(c.shares)), slices.Sorted(maps.Keys(counts))); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
		for answer, share := range c.shares {
			// The margin is over seven standard deviations.
			if got := float64(counts[answer]) / queries; got < share-.025 || got > share+.025 {
				t.Errorf("%s answered %q to %.3f of the queries, want %.3f", c.name, answer, got, share)
			}
		}
	}
}

func TestOrdinaryQueriesAllocateNothing(t *testing.T) {
	r, buffer := &responder{Server: &Server{}}, make([]byte, MaxUDPSize)
	r.Publish(testIndex(t))
	for _, name := range []string{"App.z.test", "weighted.z.test", "x.wild.z.test", "absent.z.test", "outside.test"} {
		packet, _ := withOptions(question(name, dns.TypeA), rawSubnet(0, 1, 8, 0, 10)).Pack()
		if allocations := testing.AllocsPerRun(10, func() { r.respond(packet, buffer, netip.Addr{}) }); allocations > 0 {
			t.Errorf("%s took %v allocations", name, allocations)
		}
	}
}

func TestServfailUntilLoaded(t *testing.T) {
	s := serve(t, "127.0.0.1:0", Config{})
	s.Publish(nil)
	if got := summary(exchange(t, "udp", s.Addr().String(), question("v4.z.test", dns.TypeA))); got != "SERVFAIL [] []" {
		t.Error(got)
	}
}

func TestSeveralQueriesShareAConnectionAndResponsesAreDropped(t *testing.T) {
	server := serve(t, "127.0.0.1:0", Config{}).Addr().String()
	for _, network := range []string{"udp", "tcp"} {
		conn, err := dns.Dial(network, server)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		for id := range uint16(5) {
			query := question("v4.z.test", dns.TypeA)
			query.Id, query.Response = id, id == 0
			if err := conn.WriteMsg(query); err != nil {
				t.Fatal(err)
			}
		}
		var ids []uint16
		for range 4 {
			response, err := conn.ReadMsg()
			if err != nil {
				t.Fatal(err)
			}
			ids = append(ids, response.Id)
		}
		slices.Sort(ids)
		if !slices.Equal(ids, []uint16{1, 2, 3, 4}) {
			t.Errorf("over %s, these were answered: %v", network, ids)
		}
	}
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	var open connections
	first, itsPeer := net.Pipe()
	open.add(first)
	for range maxConnections {
		conn, _ := net.Pipe()
		open.add(conn)
	}
	_ = itsPeer.SetReadDeadline(time.Now())
	if _, err := itsPeer.Read(make([]byte, 1)); fmt.Sprint(err) != "EOF" || open.byUse.Len() != maxConnections {
		t.Errorf("%d are open, and the oldest gives %v", open.byUse.Len(), err)
	}
}

func TestSignedQueries(t *testing.T) {
	const secret = "c2VjcmV0"
	key, err := tsig.Parse("sites:" + secret)
	if err != nil {
		t.Fatal(err)
	}
	server := serve(t, "127.0.0.1:0", Config{Key: key}).Addr().String()
	for name, c := range map[string]struct {
		key, secret string
		age         int64
		tsigError   int
	}{
		"the key":        {"sites.", secret, 0, dns.RcodeSuccess},
		"another secret": {"sites.", "b3RoZXI=", 0, dns.RcodeBadSig},
		"another name":   {"others.", secret, 0, dns.RcodeBadKey},
		"an old query":   {"sites.", secret, 1000, dns.RcodeBadTime},
	} {
		query := question("many.z.test", dns.TypeA).SetTsig(c.key, dns.HmacSHA256, 300, time.Now().Unix()-c.age)
		response, _, err := (&dns.Client{TsigSecret: map[string]string{c.key: c.secret}, Timeout: time.Minute}).Exchange(query, server)
		accepted := c.tsigError == dns.RcodeSuccess
		if (err == nil) != accepted || int(response.IsTsig().Error) != c.tsigError || (len(response.Answer) > 0) != accepted {
			t.Errorf("%s got %v:\n%s", name, err, response)
		}
	}
}
