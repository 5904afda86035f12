package dnsclient

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"
)

func TestOnlyAResponseToTheQuestionCounts(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(request, response *dns.Msg)
		want bool
	}{
		"the response":    {func(_, _ *dns.Msg) {}, true},
		"in another case": {func(_, response *dns.Msg) { response.Question[0].Name = "WEB.z.test." }, true},
		"an echo":         {func(_, response *dns.Msg) { response.Response = false }, false},
		"another ID":      {func(_, response *dns.Msg) { response.Id++ }, false},
		"another name":    {func(_, response *dns.Msg) { response.Question[0].Name = "db.z.test." }, false},
		"another type":    {func(_, response *dns.Msg) { response.Question[0].Qtype = dns.TypeAAAA }, false},
		"a bare success":  {func(_, response *dns.Msg) { response.Question = nil }, false},
		"a bare NXDOMAIN": {func(_, response *dns.Msg) { response.Question, response.Rcode = nil, dns.RcodeNameError }, false},
		"a bare refusal":  {func(_, response *dns.Msg) { response.Question, response.Rcode = nil, dns.RcodeRefused }, true},
		"a bare success of an update": {func(request, response *dns.Msg) {
			request.Opcode = dns.OpcodeUpdate
			response.Question = nil
		}, true},
	} {
		request := Question("web.z.test", dns.TypeA)
		response := new(dns.Msg).SetReply(request)
		c.edit(request, response)
		if got := isResponseTo(response, request); got != c.want {
			t.Errorf("%s counts: %t", name, got)
		}
	}
}

func TestOnlyTheNamesOwnAddressesCount(t *testing.T) {
	var records []dns.RR
	for _, line := range []string{"NS.z.test. A 192.0.2.1", "ns.z.test. AAAA 2001:db8::1", "other.z.test. A 192.0.2.2", "ns.z.test. TXT a"} {
		record, err := dns.NewRR(line)
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	if got, want := fmt.Sprint(Addresses(records, "ns.z.test")), "[192.0.2.1 2001:db8::1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
