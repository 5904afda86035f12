// Package kubeconfigs keeps the record of the client certificates that people and tools hold, and of which are revoked.
//
// The record is a file beside the keys, so it is known before the API server takes its first request, and no role can edit it.
package kubeconfigs

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/runtime/fsutil"
)

// keptAfterExpiry keeps a revoked certificate on record even if the clock is set back.
const keptAfterExpiry = 365 * 24 * time.Hour

// Record may be used by several goroutines.
type Record struct {
	path string

	mu     sync.Mutex
	stored stored
}

type stored struct {
	// Certificates are by their SHA-256.
	Certificates map[string]certificate `json:"certificates"`
	// RevokedUsers lose the certificates that are not on record, which are those from before the hub kept one.
	RevokedUsers []string `json:"revokedUsers,omitempty"`
}

type certificate struct {
	User      string    `json:"user"`
	Groups    []string  `json:"groups,omitempty"`
	Authority string    `json:"authority"`
	Expires   time.Time `json:"expires"`
	Revoked   bool      `json:"revoked,omitempty"`
}

// Open reads the record, which is empty if the file does not exist.
func Open(path string) (*Record, error) {
	r := &Record{path: path, stored: stored{Certificates: map[string]certificate{}}}
	if err := readIfPresent(path, &r.stored); err != nil {
		return nil, fmt.Errorf("cannot read %s, which lists the revoked kubeconfigs: %w; restore it from a copy, "+
			"or delete it and run berth rotate", path, err)
	}
	return r, nil
}

// Add records a certificate that is being issued.
func (r *Record) Add(leaf *x509.Certificate) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(leaf, false)
}

// IsRevoked also records a certificate that it sees for the first time. The answer holds even if that fails.
func (r *Record) IsRevoked(leaf *x509.Certificate) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.add(leaf, slices.Contains(r.stored.RevokedUsers, leaf.Subject.CommonName))
	return r.stored.Certificates[fingerprint(leaf)].Revoked, err
}

// add leaves alone a certificate that is on record.
func (r *Record) add(leaf *x509.Certificate, isRevoked bool) error {
	if _, isKnown := r.stored.Certificates[fingerprint(leaf)]; isKnown {
		return nil
	}
	for key, known := range r.stored.Certificates {
		if known.Expires.Add(keptAfterExpiry).Before(leaf.NotBefore) {
			delete(r.stored.Certificates, key)
		}
	}
	r.stored.Certificates[fingerprint(leaf)] = certificate{
		User:      leaf.Subject.CommonName,
		Groups:    slices.Sorted(slices.Values(leaf.Subject.Organization)),
		Authority: leaf.Issuer.CommonName,
		Expires:   leaf.NotAfter,
		Revoked:   isRevoked,
	}
	return r.save()
}

// Revoke ends every certificate that the user has now. Those that are added later work.
func (r *Record) Revoke(user string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, known := range r.stored.Certificates {
		if known.User == user {
			known.Revoked = true
			r.stored.Certificates[key] = known
		}
	}
	if !slices.Contains(r.stored.RevokedUsers, user) {
		r.stored.RevokedUsers = append(r.stored.RevokedUsers, user)
	}
	return r.save()
}

// List sums up the authority's certificates that have not run out, by user.
func (r *Record) List(authority *x509.Certificate, now time.Time) []hubapi.Kubeconfigs {
	r.mu.Lock()
	defer r.mu.Unlock()
	var each []hubapi.Kubeconfigs
	for _, known := range r.stored.Certificates {
		if known.Authority == authority.Subject.CommonName && now.Before(known.Expires) {
			each = append(each, hubapi.Kubeconfigs{User: known.User, Groups: known.Groups, Expires: known.Expires, Revoked: known.Revoked})
		}
	}
	slices.SortFunc(each, func(a, b hubapi.Kubeconfigs) int { return cmp.Or(compareHolders(a, b), b.Expires.Compare(a.Expires)) })
	rows := []hubapi.Kubeconfigs{}
	for _, one := range each {
		if len(rows) == 0 || compareHolders(rows[len(rows)-1], one) != 0 {
			rows = append(rows, one)
		}
		rows[len(rows)-1].Count++
	}
	return rows
}

func compareHolders(a, b hubapi.Kubeconfigs) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(b.State(), a.State()), slices.Compare(a.Groups, b.Groups))
}

func (r *Record) save() error {
	content, err := json.Marshal(r.stored)
	if err != nil {
		return err
	}
	if err := datadir.WriteFile(r.path, content); err != nil {
		return err
	}
	return fsutil.Sync(filepath.Dir(r.path))
}

func fingerprint(leaf *x509.Certificate) string { return fmt.Sprintf("%x", sha256.Sum256(leaf.Raw)) }

func readIfPresent[T any](path string, into *T) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}
