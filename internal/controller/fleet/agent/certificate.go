package agent

import (
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// errPending is what RequestCertificate says while the hub has not decided.
var errPending = errors.New("waiting for the hub")

// RequestCertificate takes one step towards a certificate for the key, and returns nil once the credentials have it.
func (c *Credentials) RequestCertificate(ctx context.Context, hub client.Client, keyPEM string, now time.Time) error {
	key, err := parseKey(keyPEM)
	if err != nil {
		return err
	}
	request, err := kube.Find[certificatesv1.CertificateSigningRequest](ctx, hub, "", protocol.RequestName(c.Cluster))
	if apierrors.IsUnauthorized(err) {
		return errors.New("the hub no longer takes this cluster's token or certificate: run berth join again")
	}
	if err != nil {
		return err
	}
	if request == nil {
		return errors.Join(c.createRequest(ctx, hub, key), c.pending())
	}

	pair, err := tls.X509KeyPair(request.Status.Certificate, []byte(keyPEM))
	isIssued := err == nil
	hasExpired := isIssued && now.After(pair.Leaf.NotAfter)
	decision := protocol.Decision(request)
	switch {
	case !isRequestFor(request, key) || hasExpired:
		// A cluster may use only one name for its request, so an earlier one has to go first.
		return errors.Join(hub.Delete(ctx, request), c.pending())
	case decision == nil:
		return c.pending()
	case decision.Type != certificatesv1.CertificateApproved:
		return fmt.Errorf("the hub has refused the request %s: %s; delete it there to try again", request.Name, decision.Message)
	case isIssued:
		c.Certificate = string(request.Status.Certificate)
		c.Key = keyPEM
		c.Token = ""
		return nil
	case now.Sub(decision.LastUpdateTime.Time) > protocol.SigningTimeout:
		return fmt.Errorf("the request %s %s", request.Name, protocol.NotIssuedMessage)
	}
	return c.pending()
}

func (c *Credentials) createRequest(ctx context.Context, hub client.Client, key crypto.Signer) error {
	identity := protocol.Identity{Cluster: c.Cluster, Agent: c.Agent}
	request, err := identity.NewRequest(key)
	if err != nil {
		return err
	}
	return hub.Create(ctx, request)
}

func isRequestFor(request *certificatesv1.CertificateSigningRequest, key crypto.Signer) bool {
	_, requestedKey, err := protocol.ReadRequest(request)
	if err != nil {
		return false
	}
	// Every public key of the standard library has this method.
	publicKey := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return publicKey.Equal(requestedKey)
}

func (c *Credentials) pending() error {
	return fmt.Errorf("%w to accept this cluster: run berth accept %s there", errPending, c.Cluster)
}
