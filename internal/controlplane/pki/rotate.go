package pki

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/runtime/fsutil"
)

// nextFolder holds the files of a rotation, from when it is decided until all have moved up.
const nextFolder = "next"

// Replace changes the authority, the encryption key, or both as one. It keeps the earlier encryption keys for reading.
func (k *Keys) Replace(authority, encryptionKey bool) (_ *Keys, err error) {
	files := map[string][]byte{}
	if authority {
		files, err = k.nextAuthority()
		if err != nil {
			return nil, err
		}
	}
	if encryptionKey {
		files[encryptionKeyFile] = newEncryptionKey()
		for _, key := range k.EncryptionKeys {
			files[previousKeysFile] = append(files[previousKeysFile], key[:]...)
		}
	}
	return k.replace(files)
}

// nextAuthority also has a new key for tokens, with which its holder could otherwise still pass for any service account.
func (k *Keys) nextAuthority() (map[string][]byte, error) {
	if k.PreviousAuthority != nil {
		return nil, errors.New("members may still have certificates from the authority before this one")
	}
	// Under the same name, the cross certificate would pass for self-signed with some clients.
	files, authority, err := newSigningKeys(firstAuthorityName + "-" + strings.ToLower(rand.Text()[:8]))
	if err != nil {
		return nil, err
	}
	cross, err := x509.CreateCertificate(rand.Reader, authority, k.Authority, authority.PublicKey, k.authorityKey)
	if err != nil {
		return nil, err
	}
	files[crossCertFile], err = certutil.EncodeCertificates(&x509.Certificate{Raw: cross})
	if err != nil {
		return nil, err
	}
	files[previousAuthorityFile] = k.AuthorityPEM
	return files, nil
}

// DropPreviousAuthority ends the certificates that it has signed.
func (k *Keys) DropPreviousAuthority() (*Keys, error) { return k.remove(previousAuthorityFile) }

// RequireReencryption notes that the store has objects in the clear.
func (k *Keys) RequireReencryption() (*Keys, error) {
	if k.NeedsReencryption {
		return k, nil
	}
	return k.replace(map[string][]byte{previousKeysFile: nil})
}

// DropPreviousEncryptionKeys is for when all of the store is under the present key.
func (k *Keys) DropPreviousEncryptionKeys() (*Keys, error) { return k.remove(previousKeysFile) }

// replace changes several files as one.
func (k *Keys) replace(files map[string][]byte) (*Keys, error) {
	if err := writeFolder(k.Path(nextFolder), files); err != nil {
		return nil, err
	}
	return read(k.folder)
}

func (k *Keys) remove(name string) (*Keys, error) {
	if err := errors.Join(ignoreMissing(os.Remove(k.Path(name))), fsutil.Sync(k.folder)); err != nil {
		return nil, err
	}
	return read(k.folder)
}

// moveIn moves up whatever files are left in nextFolder.
func moveIn(folder string) error {
	next := filepath.Join(folder, nextFolder)
	files, err := os.ReadDir(next)
	if err != nil {
		return ignoreMissing(err)
	}
	for _, file := range files {
		if err := os.Rename(filepath.Join(next, file.Name()), filepath.Join(folder, file.Name())); err != nil {
			return err
		}
	}
	return errors.Join(fsutil.Sync(folder), os.Remove(next))
}
