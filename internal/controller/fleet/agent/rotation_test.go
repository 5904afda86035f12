package agent

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestRenewalTime(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct{ life, earliest, latest time.Duration }{
		{100 * time.Hour, 75 * time.Hour, 80 * time.Hour},
		// This one is issued after five minutes, and then has half a minute left.
		{330 * time.Second, 310 * time.Second, 310 * time.Second},
	} {
		due := renewalTime(&x509.Certificate{NotBefore: start, NotAfter: start.Add(c.life)}).Sub(start)
		if due < c.earliest || due > c.latest {
			t.Errorf("with a life of %s it is due after %s", c.life, due)
		}
	}
}
