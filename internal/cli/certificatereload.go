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

// certificateReloader lets a command that runs for long take up the certificate that has replaced its own in the kubeconfig.
// client-go does that only for a certificate in a file of its own.
type certificateReloader struct {
	host   string
	reload func() (*rest.Config, error)

	mu       sync.Mutex
	leaf     *x509.Certificate
	lastRead time.Time
	// renewed is nil while the first certificate is in use.
	renewed http.RoundTripper
}

// reloadCertificates makes the config's clients switch to a renewed certificate.
// It refuses one that has expired, of which the server would say only "Unauthorized".
func reloadCertificates(config *rest.Config, reload func() (*rest.Config, error)) error {
	r := &certificateReloader{host: config.Host, reload: reload, leaf: leafOf(config)}
	if r.leaf == nil || config.BearerToken != "" {
		return nil
	}
	if time.Now().After(r.leaf.NotAfter) {
		return fmt.Errorf("the kubeconfig's certificate for %s expired at %s: "+
			"get a new one from berth kubeconfig, or copy that of berth up again",
			r.leaf.Subject.CommonName, r.leaf.NotAfter.Format(time.RFC3339))
	}
	config.Wrap(func(first http.RoundTripper) http.RoundTripper {
		if _, isForStreams := first.(utilnet.TLSClientConfigHolder); isForStreams {
			return first
		}
		return reloadingTransport{reloader: r, first: first}
	})
	return nil
}

func leafOf(config *rest.Config) *x509.Certificate {
	if chain, err := certutil.ParseCertsPEM(config.CertData); err == nil {
		return chain[0]
	}
	return nil
}

// latest returns the transport of the newest certificate, or nil while that is the first.
// In the last third of a certificate's life it reads the kubeconfig again, at most once a second.
func (r *certificateReloader) latest() http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	lifetime := r.leaf.NotAfter.Sub(r.leaf.NotBefore)
	if time.Until(r.leaf.NotAfter) <= lifetime/3 && time.Since(r.lastRead) >= time.Second {
		r.lastRead = time.Now()
		r.adoptRenewed()
	}
	return r.renewed
}

// afterRefusal reads the kubeconfig again, which has a new certificate if the old one was revoked or its authority replaced.
func (r *certificateReloader) afterRefusal() http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adoptRenewed()
	return r.renewed
}

// adoptRenewed takes up only another certificate of the same user for the same server. After any error, the current one stays.
func (r *certificateReloader) adoptRenewed() {
	config, err := r.reload()
	if err != nil || config.Host != r.host {
		return
	}
	leaf := leafOf(config)
	if leaf == nil || !bytes.Equal(leaf.RawSubject, r.leaf.RawSubject) || leaf.Equal(r.leaf) || leaf.NotAfter.Before(r.leaf.NotAfter) {
		return
	}
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: config.TLSClientConfig, Proxy: config.Proxy, DisableCompression: true})
	if err != nil {
		return
	}
	r.leaf = leaf
	r.renewed = transport
}

type reloadingTransport struct {
	reloader *certificateReloader
	first    http.RoundTripper
}

func (t reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	used := t.WrappedRoundTripper()
	response, err := used.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	renewed := t.reloader.afterRefusal()
	// A body has been read, so that request is left to its caller to repeat.
	if renewed == nil || renewed == used || request.Body != nil {
		return response, nil
	}
	response.Body.Close()
	return renewed.RoundTrip(request)
}

func (t reloadingTransport) WrappedRoundTripper() http.RoundTripper {
	if renewed := t.reloader.latest(); renewed != nil {
		return renewed
	}
	return t.first
}
