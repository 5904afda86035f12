package agent

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// signerBackdating is how long before its issue Kubernetes' signer lets a certificate begin.
const signerBackdating = 5 * time.Minute

// certificateRotator replaces a session's key and certificate before they run out, and when the hub has a new authority.
type certificateRotator struct {
	credentials Credentials
	hub         client.Client
	member      client.Client
	authority   *authorityWatch
	// renewEvery is zero to go by the certificate's life alone.
	renewEvery time.Duration
	clock      clock.PassiveClock
	out        *printer
}

// run waits until a new certificate is due, and stores it. That ends the session.
func (r *certificateRotator) run(ctx context.Context) error {
	if !r.waitUntilDue(ctx) {
		return nil
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: time.Minute, Steps: math.MaxInt}
	for sleep(ctx, backoff.Step()) {
		err := r.rotate(ctx, string(key))
		if err == nil {
			return errRestart
		}
		if !errors.Is(err, errPending) && ctx.Err() == nil {
			r.out.printf("Its certificate cannot be renewed: %v", err)
		}
	}
	return nil
}

// waitUntilDue reports false if the context ends first.
func (r *certificateRotator) waitUntilDue(ctx context.Context) bool {
	due := renewalTime(r.credentials.leaf())
	if requested := r.clock.Now().Add(r.renewEvery); r.renewEvery > 0 && requested.Before(due) {
		due = requested
	}
	// Neither a timer nor the monotonic clock counts the time for which the machine sleeps, so the wall clock is read each hour.
	due = due.Round(0)
	for r.clock.Now().Before(due) {
		delay := min(due.Sub(r.clock.Now()), time.Hour)
		authority, err := r.authority.fetchIfNew(ctx, r.credentials)
		if err != nil {
			delay = min(delay, retryDelay)
		} else if authority != "" {
			// It is stored together with the certificate that it signs.
			r.credentials.Authority = authority
			return true
		}
		if !r.authority.changed.wait(ctx, delay) {
			return false
		}
	}
	return true
}

// rotate takes one step towards a certificate for the key, and returns nil once that is stored.
func (r *certificateRotator) rotate(ctx context.Context, keyPEM string) error {
	renewed := r.credentials
	if err := renewed.RequestCertificate(ctx, r.hub, keyPEM, r.clock.Now()); err != nil {
		return err
	}
	// A renewal that was due anyway may have come from a new authority. The hub then takes this member to have moved.
	if !renewed.isSignedByAuthority() {
		authority, err := r.authority.fetchIfNew(ctx, renewed)
		if err != nil {
			return err
		}
		renewed.Authority = cmp.Or(authority, renewed.Authority)
	}
	if err := renewed.Save(ctx, r.member); err != nil {
		return err
	}
	r.out.printf("Its certificate is renewed, and lasts until %s.", renewed.leaf().NotAfter.Format(time.DateOnly))
	return nil
}

// renewalTime leaves a fifth to a quarter of the certificate's life, at random, so that a fleet does not renew all at once.
func renewalTime(certificate *x509.Certificate) time.Time {
	life := certificate.NotAfter.Sub(certificate.NotBefore)
	due := certificate.NotAfter.Add(-life/5 - rand.N(life/20+1))
	// A very short certificate is mostly backdating, and would be due as soon as it is issued, over and over.
	issued := certificate.NotBefore.Add(signerBackdating)
	earliest := issued.Add(certificate.NotAfter.Sub(issued) / 3)
	if due.Before(earliest) && earliest.Before(certificate.NotAfter) {
		return earliest
	}
	return due
}
