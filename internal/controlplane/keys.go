package controlplane

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/fsutil"
)

// The files that are made once and must last as long as the store.
const (
	caCertFile        = "ca.crt"
	caKeyFile         = "ca.key"
	tokenKeyFile      = "service-account.key"
	encryptionKeyFile = "encryption.key"
)

const (
	encryptionKeySize = 32
	authorityName     = "berth"
)

// noExpiry is RFC 5280's date for a certificate that does not expire.
var noExpiry = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

// keys are a data directory's lasting secrets.
type keys struct {
	folder        string
	ca            tls.Certificate
	caPEM         []byte
	encryptionKey []byte
}

// keyPair is a certificate and its key, in PEM.
type keyPair struct{ cert, key []byte }

func loadKeys(dir datadir.Dir) (*keys, error) {
	// Keys are never made over an existing store: its Secrets would be unreadable.
	if !dir.HasState() {
		if err := createKeys(dir.Keys()); err != nil {
			return nil, fmt.Errorf("create keys: %w", err)
		}
	}
	k := &keys{folder: dir.Keys()}
	if err := k.read(); err != nil {
		return nil, fmt.Errorf("cannot use the keys in %s: %w; restore that folder from a copy", k.folder, err)
	}
	return k, nil
}

func (k *keys) path(name string) string { return filepath.Join(k.folder, name) }

func (k *keys) read() (err error) {
	k.ca, err = tls.LoadX509KeyPair(k.path(caCertFile), k.path(caKeyFile))
	if err != nil {
		return err
	}
	k.caPEM, err = certutil.EncodeCertificates(k.ca.Leaf)
	if err != nil {
		return err
	}
	_, err = keyutil.PrivateKeyFromFile(k.path(tokenKeyFile))
	if err != nil {
		return err
	}
	k.encryptionKey, err = os.ReadFile(k.path(encryptionKeyFile))
	if err != nil {
		return err
	}
	if len(k.encryptionKey) != encryptionKeySize {
		return fmt.Errorf("%s is not %d bytes long", encryptionKeyFile, encryptionKeySize)
	}
	return nil
}

// createKeys makes the whole folder appear at once, so a kill leaves all keys or none.
func createKeys(folder string) error {
	// The authority's signature is checked on every request, and RSA's check is the cheapest by far.
	caKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	ca, err := newAuthority(caKey)
	if err != nil {
		return err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	encryptionKey := make([]byte, encryptionKeySize)
	rand.Read(encryptionKey)

	draft := folder + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	files := map[string][]byte{caCertFile: ca.cert, caKeyFile: ca.key, tokenKeyFile: tokenKey, encryptionKeyFile: encryptionKey}
	if err := writePrivate(draft, files); err != nil {
		return err
	}
	if err := os.Rename(draft, folder); err != nil {
		return err
	}
	return errors.Join(fsutil.Sync(folder), fsutil.Sync(filepath.Dir(folder)))
}

// newAuthority gives the certificate no end. Members and kubeconfigs hold copies that berth cannot reach,
// so an end would lock them out, and a renewal under the same key would make nothing safer.
func newAuthority(key crypto.Signer) (keyPair, error) {
	return selfSign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: authorityName},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, key)
}

// selfSign makes a certificate that is valid whatever the clock says.
func selfSign(template *x509.Certificate, key crypto.Signer) (keyPair, error) {
	template.NotBefore, template.NotAfter = time.Unix(0, 0), noExpiry
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	return encodeKeyPair(&x509.Certificate{Raw: der}, key)
}

func writePrivate(folder string, files map[string][]byte) error {
	for name, content := range files {
		if err := renameio.WriteFile(filepath.Join(folder, name), content, 0o600, renameio.WithTempDir(folder)); err != nil {
			return err
		}
	}
	return nil
}

func encodeKeyPair(cert *x509.Certificate, key crypto.Signer) (keyPair, error) {
	certPEM, err := certutil.EncodeCertificates(cert)
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return keyPair{cert: certPEM, key: keyPEM}, err
}
