// Package pki keeps the lasting keys of a data directory: the certificate authority, and the keys for tokens and for stored Secrets.
package pki

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/fsutil"
)

// The files that every hub has.
const (
	AuthorityCertFile = "ca.crt"
	AuthorityKeyFile  = "ca.key"
	tokenKeyFile      = "service-account.key"
	encryptionKeyFile = "encryption.key"
)

// The files that a rotation adds.
const (
	previousAuthorityFile = "previous-ca.crt"
	crossCertFile         = "cross.crt"
	// previousKeysFile has the earlier encryption keys, one after the other. It exists until the store is known not to need them.
	previousKeysFile = "previous-encryption.keys"
)

// EncryptionKey is a key for NaCl's secretbox.
type EncryptionKey = [32]byte

// Keys are a data directory's lasting secrets at one moment. A rotation returns new ones.
type Keys struct {
	// Authority signs every new certificate.
	Authority *x509.Certificate
	// AuthorityPEM is what clients are given to trust.
	AuthorityPEM []byte
	// PreviousAuthority is nil unless members may still hold its certificates.
	PreviousAuthority *x509.Certificate
	// TokenKey signs the tokens of service accounts.
	TokenKey crypto.Signer
	// EncryptionKeys has the one to write with, and then those that stored objects may still need.
	EncryptionKeys []EncryptionKey
	// NeedsReencryption holds while the store's files may have objects in the clear, or under an earlier key.
	NeedsReencryption bool

	folder       string
	authorityKey crypto.PrivateKey
	// crossCert is the authority as the one before it has signed it, so that clients who trust only that one still know the server.
	crossCert []byte
}

// Load makes the keys of a new hub, and completes a rotation that was cut short.
func Load(dir datadir.Dir) (*Keys, error) {
	// Keys are never made over an existing store: its Secrets would be unreadable.
	if !dir.HasState() {
		if err := create(dir.Keys()); err != nil {
			return nil, fmt.Errorf("create keys: %w", err)
		}
	}
	k, err := read(dir.Keys())
	if err != nil {
		return nil, fmt.Errorf("cannot use the keys in %s: %w; restore that folder from a copy", dir.Keys(), err)
	}
	return k, nil
}

// Path is that of a file beside the keys.
func (k *Keys) Path(name string) string { return filepath.Join(k.folder, name) }

func read(folder string) (*Keys, error) {
	if err := moveIn(folder); err != nil {
		return nil, err
	}
	k := &Keys{folder: folder}
	if err := cmp.Or(k.readAuthority(), k.readTokenKey(), k.readEncryptionKeys()); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keys) readAuthority() error {
	pair, err := tls.LoadX509KeyPair(k.Path(AuthorityCertFile), k.Path(AuthorityKeyFile))
	if err != nil {
		return err
	}
	k.Authority, k.authorityKey = pair.Leaf, pair.PrivateKey
	k.AuthorityPEM, err = certutil.EncodeCertificates(pair.Leaf)
	if err != nil {
		return err
	}
	k.crossCert, err = os.ReadFile(k.Path(crossCertFile))
	if ignoreMissing(err) != nil {
		return err
	}
	previous, err := certutil.CertsFromFile(k.Path(previousAuthorityFile))
	if err == nil {
		k.PreviousAuthority = previous[0]
	}
	return ignoreMissing(err)
}

func (k *Keys) readTokenKey() error {
	key, err := keyutil.PrivateKeyFromFile(k.Path(tokenKeyFile))
	if err == nil {
		k.TokenKey = key.(crypto.Signer)
	}
	return err
}

func (k *Keys) readEncryptionKeys() error {
	const size = len(EncryptionKey{})
	current, err := os.ReadFile(k.Path(encryptionKeyFile))
	if err != nil {
		return err
	}
	if len(current) != size {
		return fmt.Errorf("%s is not %d bytes long", encryptionKeyFile, size)
	}
	previous, err := os.ReadFile(k.Path(previousKeysFile))
	if ignoreMissing(err) != nil {
		return err
	}
	k.NeedsReencryption = err == nil
	if len(previous)%size != 0 {
		return fmt.Errorf("%s is cut short", previousKeysFile)
	}
	for key := range slices.Chunk(append(current, previous...), size) {
		k.EncryptionKeys = append(k.EncryptionKeys, EncryptionKey(key))
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func create(folder string) error {
	files, _, err := newSigningKeys(firstAuthorityName)
	if err != nil {
		return err
	}
	files[encryptionKeyFile] = newEncryptionKey()
	return writeFolder(folder, files)
}

func newEncryptionKey() []byte {
	var key EncryptionKey
	rand.Read(key[:])
	return key[:]
}

// writeFolder makes the whole folder appear at once, so a kill leaves all of the files or none.
func writeFolder(folder string, files map[string][]byte) error {
	draft := folder + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
		return err
	}
	for name, content := range files {
		if err := datadir.WriteFile(filepath.Join(draft, name), content); err != nil {
			return err
		}
	}
	if err := fsutil.Sync(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, folder); err != nil {
		return err
	}
	return fsutil.Sync(filepath.Dir(folder))
}
