package specs

import (
	"bytes"
	"strings"
	"testing"
	"time"

	perconav1 "berth.dev/berth/api/percona/v1"
)

func TestTuning(t *testing.T) {
	for memory, want := range map[int64]string{
		0:     "",
		256:   "33554432 1 30",
		1024:  "402653184 1 85",
		4096:  "2147483648 2 341",
		30000: "15032385536 8 2500",
	} {
		var values []string
		for line := range strings.Lines(tuningFor(memory)) {
			values = append(values, strings.TrimSpace(line[strings.Index(line, "=")+1:]))
		}
		if got := strings.Join(values, " "); got != want {
			t.Errorf("%d MiB: got %q, want %q", memory, got, want)
		}
	}
}

func TestACertificateIsRenewedUnderTheSameAuthority(t *testing.T) {
	now := time.Now()
	c := Cluster{&perconav1.PerconaServerMySQL{}}
	c.Name, c.Namespace = "db", "shop"
	must := func(data map[string][]byte, err error) map[string][]byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	authority := must(c.CAData(nil, now))
	first := must(c.CertificateData(nil, authority, now))
	isRenewedAt := func(at time.Time) bool {
		next := must(c.CertificateData(first, must(c.CAData(authority, at)), at))
		if !bytes.Equal(next[CAKey], first[CAKey]) || CheckCertificate(next) != nil {
			t.Fatal("clients could not verify the next certificate")
		}
		return !bytes.Equal(next["tls.crt"], first["tls.crt"])
	}
	if isRenewedAt(now.Add(year/2)) || !isRenewedAt(now.Add(year*3/4)) {
		t.Error("it is not renewed when a third of its time is left")
	}
	c.Spec.TLS = &perconav1.TLS{SANs: []string{"192.0.2.1"}}
	if !isRenewedAt(now) {
		t.Error("it is not renewed for a new name")
	}
}
