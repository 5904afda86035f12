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

func TestListLeavesOutWhatNoLongerWorks(t *testing.T) {
	record, err := Open(filepath.Join(t.TempDir(), "record.json"))
	if err != nil {
		t.Fatal(err)
	}
	now := time.Unix(1e9, 0)
	for _, c := range []struct {
		user, authority string
		left            time.Duration
	}{{"ana", "present", time.Hour}, {"ben", "present", -time.Hour}, {"cleo", "former", time.Hour}} {
		leaf := &x509.Certificate{Raw: []byte(c.user), NotAfter: now.Add(c.left)}
		leaf.Subject.CommonName, leaf.Issuer.CommonName = c.user, c.authority
		if err := record.Add(leaf); err != nil {
			t.Fatal(err)
		}
	}
	if got := record.List(&x509.Certificate{Subject: pkix.Name{CommonName: "present"}}, now); len(got) != 1 || got[0].User != "ana" {
		t.Errorf("got %+v", got)
	}
}
