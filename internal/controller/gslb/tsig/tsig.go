// Package tsig signs and checks DNS messages with a shared key, after RFC 8945.
package tsig

import (
	"bytes"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// fudge is how many seconds two clocks may differ.
const fudge = 300

// Key is a shared secret with its name.
type Key struct {
	name, algorithm, secret string
	ignoresTime             bool
}

// NewTimeless returns a key under which clocks need not agree. It is for questions, which change nothing if they are replayed.
// An answer cannot be, since its signature covers that of its question.
func NewTimeless(name string, secret []byte) *Key {
	return &Key{name: name, algorithm: dns.HmacSHA256, secret: base64.StdEncoding.EncodeToString(secret), ignoresTime: true}
}

// Equal takes nil for no key.
func (k *Key) Equal(other *Key) bool { return k == other || (k != nil && other != nil && *k == *other) }

var (
	algorithms = []string{dns.HmacSHA1, dns.HmacSHA224, dns.HmacSHA256, dns.HmacSHA384, dns.HmacSHA512}
	oneLine    = regexp.MustCompile(`^(?:(?P<algorithm>[\w.-]+):)?(?P<name>[\w.-]+):(?P<secret>\S+)$`)
	bindKey    = regexp.MustCompile(`^key\s+"?(?P<name>[\w.-]+)"?\s*\{\s*` +
		`algorithm\s+"?(?P<algorithm>[\w.-]+)"?\s*;\s*` +
		`secret\s+"(?P<secret>[^"]+)"\s*;\s*\}\s*;$`)
	// keymgr -t begins its output with the key in a comment.
	knotKey = regexp.MustCompile(`^# (?P<algorithm>[\w.-]+):(?P<name>[\w.-]+):(?P<secret>\S+)\s+key:`)
)

// Read loads a key from a file.
func Read(path string) (*Key, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(string(content))
}

// Parse takes [ALGORITHM:]NAME:SECRET, or what BIND's tsig-keygen or Knot's keymgr prints.
// Its errors quote nothing, since any part of a mistyped key may be the secret.
func Parse(text string) (*Key, error) {
	for _, form := range []*regexp.Regexp{oneLine, bindKey, knotKey} {
		match := form.FindStringSubmatch(strings.TrimSpace(text))
		if match == nil {
			continue
		}
		part := func(name string) string { return match[form.SubexpIndex(name)] }
		key := &Key{name: dns.CanonicalName(part("name")), algorithm: dns.CanonicalName(part("algorithm")), secret: part("secret")}
		if part("algorithm") == "" {
			key.algorithm = dns.HmacSHA256
		}
		if _, isName := dns.IsDomainName(key.name); !isName {
			return nil, errors.New("the key's name must be a DNS name")
		}
		if !slices.Contains(algorithms, key.algorithm) {
			return nil, errors.New("the key's algorithm must be hmac-sha256, or hmac-sha1, -sha224, -sha384 or -sha512")
		}
		if secret, err := base64.StdEncoding.DecodeString(key.secret); err != nil || len(secret) == 0 {
			return nil, errors.New("the key's secret must be in base64")
		}
		return key, nil
	}
	return nil, errors.New("write the key as hmac-sha256:NAME:SECRET, or as tsig-keygen or keymgr -t prints it")
}

// String leaves out the secret.
func (k *Key) String() string { return strings.TrimSuffix(k.name, ".") }

// Overhead is the most that a signature adds to a message.
func (k *Key) Overhead() int {
	const fields = 34
	return len(k.name) + len(k.algorithm) + fields + sha512.Size
}

// SignRequest packs a message with a signature, and returns the MAC that the response's must cover.
func (k *Key) SignRequest(request *dns.Msg) (packet []byte, mac string, err error) {
	return dns.TsigGenerate(request.Copy().SetTsig(k.name, k.algorithm, fudge, time.Now().Unix()), k.secret, "", false)
}

// Verify returns the TSIG error of a signed packet, or success. A nil Key knows no signature.
func (k *Key) Verify(packet []byte, signature *dns.TSIG, requestMAC string) int {
	if k == nil || dns.CanonicalName(signature.Hdr.Name) != k.name || dns.CanonicalName(signature.Algorithm) != k.algorithm {
		return dns.RcodeBadKey
	}
	// The library edits the packet.
	switch err := dns.TsigVerify(bytes.Clone(packet), k.secret, requestMAC, false); {
	case errors.Is(err, dns.ErrTime) && k.ignoresTime:
		// The library looks at the time only once the signature is right.
	case errors.Is(err, dns.ErrTime):
		return dns.RcodeBadTime
	case err != nil:
		return dns.RcodeBadSig
	}
	return dns.RcodeSuccess
}

// SignResponse adds a TSIG record with Verify's result for the request. It returns nil if that cannot be packed.
func (k *Key) SignResponse(packet []byte, request *dns.TSIG, tsigError int) []byte {
	response := new(dns.Msg)
	if response.Unpack(packet) != nil {
		return nil
	}
	now := time.Now().Unix()
	response.Compress = true
	signature := response.SetTsig(request.Hdr.Name, request.Algorithm, fudge, now).IsTsig()
	signature.Error = uint16(tsigError)
	signature.OrigId = request.OrigId
	if tsigError == dns.RcodeBadTime {
		// The client's time is echoed, and the server's follows in six bytes.
		signature.TimeSigned = request.TimeSigned
		signature.OtherLen = 6
		signature.OtherData = fmt.Sprintf("%012x", now)
	}
	secret := ""
	if k != nil {
		secret = k.secret
	}
	signed, _, err := dns.TsigGenerate(response, secret, request.MAC, false)
	if err != nil {
		return nil
	}
	// The library sends the ID that was signed, which a forwarder may have replaced.
	copy(signed, packet[:2])
	return signed
}
