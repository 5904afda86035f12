package agent

import (
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// signerBackdating is how long before its issue Kubernetes' signer lets a certificate begin.
const signerBackdating = 5 * time.Minute

// errPending is what Certify says while the hub has not decided.
var errPending = errors.New("waiting for the hub")

// Certify takes one step towards a certificate for the key, and returns nil once the credentials have it.
func (c *Credentials) Certify(ctx context.Context, hub client.Client, keyPEM string) error {
	key, err := parseKey(keyPEM)
	if err != nil {
		return err
	}
	request, err := kube.Find[certificatesv1.CertificateSigningRequest](ctx, hub, "", protocol.RequestName(c.Cluster))
	switch {
	case apierrors.IsUnauthorized(err):
		return errors.New("the hub no longer takes this cluster's token or certificate: run berth join again")
	case err != nil:
		return err
	case request == nil:
		request, err = (protocol.Identity{Cluster: c.Cluster, Agent: c.Agent}).NewRequest(key)
		if err == nil {
			err = hub.Create(ctx, request)
		}
		return errors.Join(err, c.pending())
	}
	_, asked, err := protocol.ReadRequest(request)
	isOurs := err == nil && key.Public().(interface{ Equal(crypto.PublicKey) bool }).Equal(asked)
	decision := protocol.Decision(request)
	switch pair, invalid := tls.X509KeyPair(request.Status.Certificate, []byte(keyPEM)); {
	case !isOurs || invalid == nil && time.Now().After(pair.Leaf.NotAfter):
		return errors.Join(hub.Delete(ctx, request), c.pending())
	case decision == nil:
		return c.pending()
	case decision.Type != certificatesv1.CertificateApproved:
		return fmt.Errorf("the hub has refused the request %s: %s; delete it there to try again", request.Name, decision.Message)
	case invalid == nil:
		c.Certificate, c.Key, c.Token = string(request.Status.Certificate), keyPEM, ""
		return nil
	case time.Since(decision.LastUpdateTime.Time) > protocol.SigningTime:
		return fmt.Errorf("the request %s %s", request.Name, protocol.NotIssued)
	}
	return c.pending()
}

func (c *Credentials) pending() error {
	return fmt.Errorf("%w to accept this cluster: run berth accept %s there", errPending, c.Cluster)
}

// renewalTime leaves a fifth to a quarter of the certificate's life, so that a fleet does not renew all at once.
func (c *Credentials) renewalTime() time.Time {
	leaf := c.leaf()
	life := leaf.NotAfter.Sub(leaf.NotBefore)
	due := leaf.NotAfter.Add(-life/5 - rand.N(life/20+1))
	// A very short certificate is mostly backdating, and would be due as soon as it is issued, over and over.
	issued := leaf.NotBefore.Add(signerBackdating)
	if earliest := issued.Add(leaf.NotAfter.Sub(issued) / 3); due.Before(earliest) && earliest.Before(leaf.NotAfter) {
		return earliest
	}
	return due
}

// renew waits until a new certificate is due, and stores it. That ends the session.
func (s *session) renew(ctx context.Context) error {
	due := s.credentials.renewalTime()
	if s.RenewEvery > 0 && time.Until(due) > s.RenewEvery {
		due = time.Now().Add(s.RenewEvery)
	}
	// A timer would not count the time for which the machine sleeps.
	for time.Now().Round(0).Before(due.Round(0)) {
		if !pause(ctx, min(time.Until(due), time.Hour)) {
			return nil
		}
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	for wait := 100 * time.Millisecond; pause(ctx, wait); wait = min(2*wait, time.Minute) {
		renewed := s.credentials
		err = renewed.Certify(ctx, s.hub, string(key))
		if err == nil {
			err = renewed.Save(ctx, s.member)
		}
		if err == nil {
			s.say("Its certificate is renewed, and lasts until %s.", renewed.leaf().NotAfter.Format(time.DateOnly))
			return errRestart
		} else if !errors.Is(err, errPending) && ctx.Err() == nil {
			s.say("Its certificate cannot be renewed: %v", err)
		}
	}
	return nil
}
