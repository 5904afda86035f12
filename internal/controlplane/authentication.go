package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	certutil "k8s.io/client-go/util/cert"
	certificatesapi "k8s.io/kubernetes/pkg/apis/certificates"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controlplane/kubeconfigs"
)

// publicPaths are all that answer without credentials.
var publicPaths = []string{"/healthz", "/livez", "/readyz"}

// clientChecks adds to the API server's own authentication what Kubernetes lacks: the end of a certificate before its time.
type clientChecks struct {
	certs  *certificates
	agents *kubeconfigs.Agents
	// agentAuthorities has, by cluster, the authority under which its agent was last seen with a current certificate.
	agentAuthorities sync.Map
}

func (c *clientChecks) wrap(next authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		response, isKnown, err := next.AuthenticateRequest(request)
		switch {
		case !isKnown:
			return nil, false, err
		case response.User.GetName() == user.Anonymous && !slices.Contains(publicPaths, request.URL.Path):
			return nil, false, nil
		case !hasUsedCertificate(response.User):
			return response, true, nil
		}
		leaf := request.TLS.PeerCertificates[0]
		if err := c.check(leaf); err != nil {
			return nil, false, err
		}
		warnOfExpiry(request.Context(), leaf)
		return response, true, nil
	})
}

func hasUsedCertificate(who user.Info) bool {
	return slices.ContainsFunc(who.GetExtra()[user.CredentialIDKey], func(id string) bool { return strings.HasPrefix(id, "X509") })
}

func (c *clientChecks) check(leaf *x509.Certificate) error {
	keys := c.certs.keys()
	cluster, isAgent := clusterOf(leaf)
	switch isCurrent := keys.HasSigned(leaf); {
	case isAgent && isCurrent:
		c.agents.Add(cluster, leaf)
		c.agentAuthorities.Store(cluster, keys.Authority.Subject.CommonName)
		return nil
	case isAgent && keys.PreviousAuthority != nil && c.agents.MayHold(cluster, leaf):
		// Only members get time to move. Whoever has stolen the previous key must not pass for the administrator meanwhile.
		return nil
	case !isCurrent:
		return errors.New("the certificate is from an authority that berth rotate has replaced")
	}
	isRevoked, err := c.certs.issued.IsRevoked(leaf)
	if err != nil {
		slog.Error("A kubeconfig cannot be recorded", "user", leaf.Subject.CommonName, "error", err)
	}
	if isRevoked {
		return fmt.Errorf("the certificate of %s is revoked", leaf.Subject.CommonName)
	}
	return nil
}

// hasMoved reports whether the cluster's agent has used a certificate from the present authority.
func (c *clientChecks) hasMoved(cluster string) bool {
	authority, _ := c.agentAuthorities.Load(cluster)
	return authority == c.certs.keys().Authority.Subject.CommonName
}

// clusterOf reports whether the certificate makes its holder an agent, and nothing else.
func clusterOf(leaf *x509.Certificate) (string, bool) {
	rest, isAgent := strings.CutPrefix(leaf.Subject.CommonName, api.AgentUserPrefix)
	cluster, _, _ := strings.Cut(rest, ":")
	isOtherGroup := func(group string) bool { return !strings.HasPrefix(group, api.AgentUserPrefix) }
	return cluster, isAgent && !slices.ContainsFunc(leaf.Subject.Organization, isOtherGroup)
}

// warnOfExpiry has kubectl tell the holder of a certificate that berth cannot reach, in the last tenth of its life.
func warnOfExpiry(ctx context.Context, leaf *x509.Certificate) {
	if time.Until(leaf.NotAfter) < leaf.NotAfter.Sub(leaf.NotBefore)/10 {
		const text = "your certificate ends at %s: get a new one from berth kubeconfig, or copy the kubeconfig of berth up again"
		warning.AddWarning(ctx, "", fmt.Sprintf(text, leaf.NotAfter.Format(time.RFC3339)))
	}
}

// issueRecorder is an admission plugin that records each certificate that the signer issues, before anyone can read it.
type issueRecorder struct {
	*admission.Handler

	certs  *certificates
	agents *kubeconfigs.Agents
}

func (r issueRecorder) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	signed, isRequest := request.GetObject().(*certificatesapi.CertificateSigningRequest)
	if !isRequest || request.GetSubresource() != "status" || request.IsDryRun() {
		return nil
	}
	chain, _ := certutil.ParseCertsPEM(signed.Status.Certificate)
	if len(chain) == 0 || signed.Spec.SignerName != certificatesapi.KubeAPIServerClientSignerName {
		return nil
	}
	if !r.certs.keys().HasSigned(chain[0]) {
		// The signer takes a moment to load a new authority, and tries again.
		return errors.New("the certificate is not from the hub's present authority")
	}
	if cluster, isAgent := clusterOf(chain[0]); isAgent {
		r.agents.Add(cluster, chain[0])
		return nil
	}
	return r.certs.issued.Add(chain[0])
}
