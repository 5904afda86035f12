package topology

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
)

// endpoint is how berth reaches a management API.
type endpoint struct {
	address, username, password string
	// caBundle is trusted beside the system's authorities.
	caBundle string
	// certificate is the broker's own, and is accepted under any name.
	certificate string
}

// parseAddress returns nil for text that is no http or https address.
func parseAddress(text string) *url.URL {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil
	}
	return address
}

// endpointAt moves any credentials out of the address, since messages quote it.
func endpointAt(address *url.URL, secret *corev1.Secret) endpoint {
	bare := url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
	password, _ := address.User.Password()
	return endpoint{
		address:  bare.String(),
		username: cmp.Or(string(secret.Data[specs.UsernameKey]), address.User.Username()),
		password: cmp.Or(string(secret.Data[specs.PasswordKey]), password),
	}
}

func (e endpoint) tlsConfig() *tls.Config {
	address := parseAddress(e.address)
	if address.Scheme != "https" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(e.caBundle))
	own, _ := pem.Decode([]byte(e.certificate))
	if own == nil {
		return &tls.Config{RootCAs: roots}
	}
	// A broker's certificate may name only the hosts that its clients use. Any other certificate is verified as usual.
	verify := func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		if bytes.Equal(leaf.Raw, own.Bytes) {
			return nil
		}
		intermediates := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: address.Hostname()})
		return err
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify}
}
