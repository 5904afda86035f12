package kubeconfigs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"path/filepath"
	"testing"
	"time"
)

func TestRevocationEndsWhatAUserHasNow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.json")
	certificateOf := func(user, serial string) *x509.Certificate {
		return &x509.Certificate{Raw: []byte(user + serial), Subject: pkix.Name{CommonName: user}, NotAfter: time.Unix(1e9, 0)}
	}
	record, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(record.Add(certificateOf("ana", "first")), record.Add(certificateOf("ben", "first")),
		record.Revoke("ana"), record.Add(certificateOf("ana", "later")))
	record, openErr := Open(path)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	for which, want := range map[[2]string]bool{
		{"ana", "first"}: true, {"ana", "of an earlier release"}: true, {"ana", "later"}: false,
		{"ben", "first"}: false, {"ben", "of an earlier release"}: false,
	} {
		if got, err := record.IsRevoked(certificateOf(which[0], which[1])); got != want || err != nil {
			t.Errorf("%q: got %t and %v", which, got, err)
		}
	}
}
