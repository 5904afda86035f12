package specs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
)

// CAKey is that of the authority's certificate in a Secret.
const CAKey = "ca.crt"

const year = 365 * 24 * time.Hour

// CAData returns the stored authority if it is usable, and otherwise a new one.
func (c Cluster) CAData(stored map[string][]byte, now time.Time) (map[string][]byte, error) {
	if pair, err := pairOf(stored); err == nil && pair.Leaf.NotAfter.After(now.Add(year)) {
		return stored, nil
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: c.Name + " authority"},
		NotBefore:             now.Add(-time.Hour),
		NotAfter:              now.Add(30 * year),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	return issue(template, nil)
}

// CertificateData returns the stored certificate until it lacks a name, is of another authority, or has under a third of its year left.
func (c Cluster) CertificateData(stored, ca map[string][]byte, now time.Time) (map[string][]byte, error) {
	signer, err := pairOf(ca)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: c.NameOf(MySQL)},
		NotBefore:   now.Add(-time.Hour),
		NotAfter:    now.Add(year),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range c.HostNames() {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	if pair, err := pairOf(stored); err == nil {
		isFresh := pair.Leaf.NotAfter.After(now.Add(year / 3))
		if isFresh && bytes.Equal(stored[CAKey], ca[CAKey]) && hasSameNames(pair.Leaf, template) {
			return stored, nil
		}
	}
	return issue(template, &signer)
}

func hasSameNames(a, b *x509.Certificate) bool {
	return slices.Equal(a.DNSNames, b.DNSNames) && slices.EqualFunc(a.IPAddresses, b.IPAddresses, net.IP.Equal)
}

// CheckCertificate says why mysqld could not use a Secret. It would start with no TLS, and the members could not replicate.
func CheckCertificate(data map[string][]byte) error {
	if _, err := pairOf(data); err != nil {
		return err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(data[CAKey]) {
		return errors.New(CAKey + " has no certificate")
	}
	return nil
}

func pairOf(data map[string][]byte) (tls.Certificate, error) {
	return tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
}

// issue makes a self-signed certificate if there is no signer.
func issue(template *x509.Certificate, signer *tls.Certificate) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	encode := func(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
	data := map[string][]byte{corev1.TLSCertKey: encode(der), CAKey: encode(der)}
	if signer.Leaf != template {
		data[CAKey] = encode(signer.Leaf.Raw)
	}
	data[corev1.TLSPrivateKeyKey], err = keyutil.MarshalPrivateKeyToPEM(key)
	return data, err
}
