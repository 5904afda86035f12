package probe

import (
	"net/netip"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Spec{
		"tcp://:443": {"tcp", 443, "/"}, "http://:8080/a?b=c": {"http", 8080, "/a?b=c"}, "https:///healthz": {"https", 443, "/healthz"},
		"tcp://": {}, "tcp://:1/path": {}, "http://host/": {}, "http://user@:80/": {}, "http://:0": {}, "udp://:53": {}, "443": {},
	} {
		if got, err := Parse(text); got != want || (err != nil) != (want == Spec{}) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

// Nothing is contacted.
func TestAllows(t *testing.T) {
	for text, want := range map[string]bool{
		"192.0.2.1": true, "10.0.0.1": true, "2001:db8::1": true,
		"127.0.0.1": false, "::1": false, "169.254.0.1": false, "fe80::1": false, "224.0.0.1": false, metadataServices[0].String(): false,
	} {
		if got := Allows(netip.MustParseAddr(text), netip.IPv6Unspecified()); got != want {
			t.Errorf("%s gave %t", text, got)
		}
	}
}
