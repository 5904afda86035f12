package probe

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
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

func TestAStatusUnder400Passes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
		if r.Host != "web.z.test" {
			status = http.StatusMisdirectedRequest
		}
		w.WriteHeader(status)
	}))
	defer server.Close()
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	for path, passes := range map[string]bool{"/200": true, "/302": true, "/400": false, "/404": false, "/503": false} {
		target := Spec{Scheme: "http", Port: address.Port(), Path: path}.Of("web.z.test", address.Addr())
		if err := target.Check(t.Context()); (err == nil) != passes {
			t.Errorf("%s gives %v", path, err)
		}
	}
}
