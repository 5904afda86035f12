package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	firstAuthorityName = "berth"
	// maxClockSkew lets a client whose clock is behind accept a new certificate.
	maxClockSkew = time.Hour
)

// noExpiry is RFC 5280's date for a certificate that does not expire.
var noExpiry = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

// Pair is a certificate and its key.
type Pair struct {
	Leaf *x509.Certificate
	// Cert and Key are PEM.
	Cert, Key []byte
}

// newSigningKeys returns the files of an authority and of a key for tokens.
// The authority has no end. Kubeconfigs hold copies that berth cannot reach, so an end would lock them out.
func newSigningKeys(name string) (files map[string][]byte, authority *x509.Certificate, _ error) {
	// The authority's signature is checked on every request, and RSA's check is the cheapest by far.
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}
	pair, err := SelfSign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, key)
	if err != nil {
		return nil, nil, err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	return map[string][]byte{AuthorityCertFile: pair.Cert, AuthorityKeyFile: pair.Key, tokenKeyFile: tokenKey}, pair.Leaf, err
}

// SelfSign makes a certificate that is valid whatever the clock says.
func SelfSign(template *x509.Certificate, key crypto.Signer) (Pair, error) {
	template.NotBefore, template.NotAfter = time.Unix(0, 0), noExpiry
	return sign(template, key, template, key)
}

// Issue makes a key, and a certificate for it.
func (k *Keys) Issue(template *x509.Certificate, lifetime time.Duration) (Pair, error) {
	template.NotBefore = time.Now().Add(-maxClockSkew)
	template.NotAfter = time.Now().Add(lifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	return sign(template, key, k.Authority, k.authorityKey)
}

// ServerChain is what a server with that certificate shows to its clients.
func (k *Keys) ServerChain(server Pair) []byte { return append(server.Cert, k.crossCert...) }

// HasSigned reports whether the certificate is from the present authority. A name would not tell: an earlier authority can give any.
func (k *Keys) HasSigned(certificate *x509.Certificate) bool {
	return certificate.CheckSignatureFrom(k.Authority) == nil
}

// ClientAuthorities returns those whose client certificates are taken, in PEM.
func (k *Keys) ClientAuthorities() ([]byte, error) {
	if k.PreviousAuthority == nil {
		return k.AuthorityPEM, nil
	}
	return certutil.EncodeCertificates(k.Authority, k.PreviousAuthority)
}

func sign(template *x509.Certificate, key crypto.Signer, issuer *x509.Certificate, issuerKey crypto.PrivateKey) (pair Pair, _ error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return Pair{}, err
	}
	pair.Leaf, err = x509.ParseCertificate(der)
	if err != nil {
		return Pair{}, err
	}
	pair.Cert, err = certutil.EncodeCertificates(pair.Leaf)
	if err != nil {
		return Pair{}, err
	}
	pair.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}
