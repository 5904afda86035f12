package tsig

import (
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Key{
		"Sites:c2VjcmV0\n":          {name: "sites.", algorithm: "hmac-sha256.", secret: "c2VjcmV0"},
		"HMAC-SHA512:a.b.:c2VjcmV0": {name: "a.b.", algorithm: "hmac-sha512.", secret: "c2VjcmV0"},
		"key \"k\" {\n\talgorithm hmac-sha384;\n\tsecret \"c2VjcmV0\";\n};\n": {
			name: "k.", algorithm: "hmac-sha384.", secret: "c2VjcmV0",
		},
		"# hmac-sha256:k:c2VjcmV0\nkey:\n  - id: k\n    algorithm: hmac-sha256\n    secret: c2VjcmV0\n": {
			name: "k.", algorithm: "hmac-sha256.", secret: "c2VjcmV0",
		},
	} {
		if got, err := Parse(text); err != nil || *got != want {
			t.Errorf("%q gave %#v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"c2VjcmV0": "hmac-sha256:NAME:SECRET", "": "hmac-sha256:NAME:SECRET",
		"hmac-md5:k:c2VjcmV0": "algorithm", "k:c2VjcmV0!": "base64", "a..b:c2VjcmV0": "name",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2VjcmV0") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestOnlyAFreshSignatureByTheSameKeyIsAccepted(t *testing.T) {
	key := &Key{name: "sites.", algorithm: dns.HmacSHA256, secret: "c2VjcmV0"}
	for name, c := range map[string]struct {
		signer Key
		age    time.Duration
		want   int
	}{
		"the same key":      {signer: *key, want: dns.RcodeSuccess},
		"a slow clock":      {signer: *key, age: 4 * time.Minute, want: dns.RcodeSuccess},
		"a replay":          {signer: *key, age: 6 * time.Minute, want: dns.RcodeBadTime},
		"another secret":    {signer: Key{name: key.name, algorithm: key.algorithm, secret: "b3RoZXI="}, want: dns.RcodeBadSig},
		"another algorithm": {signer: Key{name: key.name, algorithm: dns.HmacSHA1, secret: key.secret}, want: dns.RcodeBadKey},
		"another name":      {signer: Key{name: "other.", algorithm: key.algorithm, secret: key.secret}, want: dns.RcodeBadKey},
	} {
		request := new(dns.Msg).SetQuestion("z.test.", dns.TypeTXT)
		request.SetTsig(c.signer.name, c.signer.algorithm, fudge, time.Now().Add(-c.age).Unix())
		signature := request.IsTsig()
		packet, _, err := dns.TsigGenerate(request, c.signer.secret, "", false)
		if err != nil {
			t.Fatal(err)
		}
		if got := key.Verify(packet, signature, ""); got != c.want {
			t.Errorf("%s gives %s", name, dns.RcodeToString[got])
		}
	}
}
