package dnsserver

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"
)

// A connected socket takes a response only from the address that it asked.
func TestServerOnAllAddressesAnswersFromTheOneAsked(t *testing.T) {
	port := serve(t, ":0", Config{}).Addr().Port()
	for _, host := range []string{"127.0.0.9", "[::1]"} {
		if response := exchange(t, "udp", fmt.Sprint(host, ":", port), question("v4.z.test", dns.TypeA)); len(response.Answer) != 1 {
			t.Error(response)
		}
	}
}
