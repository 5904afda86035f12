package cli

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"net/http"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// renewals lets a command that runs for long take up the certificate that has replaced its own in the kubeconfig.
// client-go does that only for a certificate in a file of its own.
type renewals struct {
	host   string
	reload func() (*rest.Config, error)

	mu       sync.Mutex
	leaf     *x509.Certificate
	lastRead time.Time
	// renewed is nil while the first certificate is in use.
	renewed http.RoundTripper
}

// followRenewals refuses a certificate that has expired, of which the server would say only "Unauthorized".
func followRenewals(config *rest.Config, reload func() (*rest.Config, error)) error {
	r := &renewals{host: config.Host, reload: reload, leaf: leafOf(config)}
	if r.leaf == nil || config.BearerToken != "" {
		return nil
	} else if time.Now().After(r.leaf.NotAfter) {
		return fmt.Errorf("the kubeconfig's certificate for %s expired at %s: get a new one from berth kubeconfig, or copy that of berth up again",
			r.leaf.Subject.CommonName, r.leaf.NotAfter.Format(time.RFC3339))
	}
	config.Wrap(func(first http.RoundTripper) http.RoundTripper {
		if _, isForStreams := first.(utilnet.TLSClientConfigHolder); isForStreams {
			return first
		}
		return renewingTransport{r, first}
	})
	return nil
}

func leafOf(config *rest.Config) *x509.Certificate {
	if chain, err := certutil.ParseCertsPEM(config.CertData); err == nil {
		return chain[0]
	}
	return nil
}

// latest reads the kubeconfig again, at most once a second, in the last third of the certificate's life.
func (r *renewals) latest() http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Until(r.leaf.NotAfter) > r.leaf.NotAfter.Sub(r.leaf.NotBefore)/3 || time.Since(r.lastRead) < time.Second {
		return r.renewed
	}
	r.lastRead = time.Now()
	config, err := r.reload()
	if err != nil || config.Host != r.host {
		return r.renewed
	}
	if leaf := leafOf(config); leaf != nil && bytes.Equal(leaf.RawSubject, r.leaf.RawSubject) && leaf.NotAfter.After(r.leaf.NotAfter) {
		if transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: config.TLSClientConfig, Proxy: config.Proxy, DisableCompression: true}); err == nil {
			r.leaf, r.renewed = leaf, transport
		}
	}
	return r.renewed
}

type renewingTransport struct {
	renewals *renewals
	first    http.RoundTripper
}

func (t renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.WrappedRoundTripper().RoundTrip(request)
}

func (t renewingTransport) WrappedRoundTripper() http.RoundTripper {
	if renewed := t.renewals.latest(); renewed != nil {
		return renewed
	}
	return t.first
}
