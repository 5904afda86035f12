package controlplane

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// maxClockSkew lets a client whose clock is behind accept a new certificate.
	maxClockSkew = time.Hour
	// adminEntry is the user's name within the kubeconfig.
	adminEntry = "berth"
)

// certificates are the API server's and the administrator's. The API server watches its files.
type certificates struct {
	*keys

	dir      datadir.Dir
	hosts    []string
	lifetime time.Duration
}

// issueCertificates leaves the administrator's in a draft of the kubeconfig.
func issueCertificates(dir datadir.Dir, address string, hosts []string) (_ *certificates, err error) {
	c := &certificates{dir: dir, hosts: slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"})}
	c.lifetime, err = certificateLifetime()
	if err != nil {
		return nil, err
	}
	c.keys, err = loadKeys(dir)
	if err != nil {
		return nil, err
	}
	if err := c.issueServer(); err != nil {
		return nil, err
	}
	admin, err := c.issueAdmin()
	if err != nil {
		return nil, err
	}
	credentials := rest.TLSClientConfig{CAData: c.caPEM, CertData: admin.cert, KeyData: admin.key}
	content, err := kube.Kubeconfig(&rest.Config{Host: address, TLSClientConfig: credentials}, adminEntry)
	if err != nil {
		return nil, err
	}
	return c, writePrivateFile(dir.DraftKubeconfig(), content)
}

// runRenewal polls, because a timer would miss a clock that is set and the time for which the machine sleeps.
func (c *certificates) runRenewal(ctx context.Context) {
	for ticks := time.Tick(min(c.lifetime/30, time.Minute)); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := errors.Join(c.renewServer(), c.renewAdmin(c.dir.DraftKubeconfig()), c.renewAdmin(c.dir.Kubeconfig())); err != nil {
			slog.Error("A certificate cannot be renewed yet", "error", err)
		}
	}
}

// isDue holds from half of the life on, and for a certificate that the clock has been set back behind.
func (c *certificates) isDue(content []byte) bool {
	chain, err := certutil.ParseCertsPEM(content)
	return err != nil || time.Until(chain[0].NotAfter) < c.lifetime/2 || time.Now().Before(chain[0].NotBefore)
}

func (c *certificates) renewServer() error {
	if content, err := os.ReadFile(c.path(serverCertFile)); err == nil && !c.isDue(content) {
		return nil
	}
	return c.issueServer()
}

// renewAdmin keeps what else kubectl config has put in the file.
func (c *certificates) renewAdmin(path string) error {
	config, err := clientcmd.LoadFromFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	entry := config.AuthInfos[adminEntry]
	if entry == nil || !c.isDue(entry.ClientCertificateData) {
		return nil
	}
	admin, err := c.issueAdmin()
	if err != nil {
		return err
	}
	entry.ClientCertificateData, entry.ClientKeyData = admin.cert, admin.key
	content, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return writePrivateFile(path, content)
}

func (c *certificates) issueServer() error {
	// With the authority's own name it would pass for self-signed with some clients.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "berth-api-server"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range c.hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := c.issue(template)
	if err != nil {
		return err
	}
	// The certificate comes last, so that it is still due after a failure. The API server takes only a pair that matches.
	if err := writePrivateFile(c.path(serverKeyFile), pair.key); err != nil {
		return err
	}
	return writePrivateFile(c.path(serverCertFile), pair.cert)
}

func (c *certificates) issueAdmin() (keyPair, error) {
	return c.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "berth-admin", Organization: []string{user.SystemPrivilegedGroup}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (c *certificates) issue(template *x509.Certificate) (keyPair, error) {
	template.NotBefore = time.Now().Add(-maxClockSkew)
	template.NotAfter = time.Now().Add(c.lifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, c.ca.Leaf, key.Public(), c.ca.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	return encodeKeyPair(&x509.Certificate{Raw: der}, key)
}

func writePrivateFile(path string, content []byte) error {
	return writePrivate(filepath.Dir(path), map[string][]byte{filepath.Base(path): content})
}

// warnOfExpiry has kubectl tell the holder of a certificate that berth cannot reach, in the last tenth of its life.
func warnOfExpiry(next authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 {
			leaf := request.TLS.PeerCertificates[0]
			lifetime := leaf.NotAfter.Sub(leaf.NotBefore)
			if time.Until(leaf.NotAfter) < lifetime/10 {
				const text = "your certificate ends at %s: get a new one from berth kubeconfig, or copy the kubeconfig of berth up again"
				warning.AddWarning(request.Context(), "", fmt.Sprintf(text, leaf.NotAfter.Format(time.RFC3339)))
			}
		}
		return next.AuthenticateRequest(request)
	})
}
