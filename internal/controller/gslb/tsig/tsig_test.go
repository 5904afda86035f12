package tsig

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Key{
		"Sites:c2VjcmV0\n":          {"sites.", "hmac-sha256.", "c2VjcmV0"},
		"HMAC-SHA512:a.b.:c2VjcmV0": {"a.b.", "hmac-sha512.", "c2VjcmV0"},
		"key \"k\" {\n\talgorithm hmac-sha384;\n\tsecret \"c2VjcmV0\";\n};\n":                           {"k.", "hmac-sha384.", "c2VjcmV0"},
		"# hmac-sha256:k:c2VjcmV0\nkey:\n  - id: k\n    algorithm: hmac-sha256\n    secret: c2VjcmV0\n": {"k.", "hmac-sha256.", "c2VjcmV0"},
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
