package controlplane

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth.dev/berth/internal/datadir"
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
	leafValidity      = 365 * 24 * time.Hour
	// clockSlack lets a client whose clock is behind accept a new certificate.
	clockSlack = time.Hour
)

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
	if missing(dir.Keys()) && missing(dir.Store()) {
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

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (k *keys) path(name string) string { return filepath.Join(k.folder, name) }

func (k *keys) read() (err error) {
	if k.ca, err = tls.LoadX509KeyPair(k.path(caCertFile), k.path(caKeyFile)); err != nil {
		return err
	}
	if k.caPEM, err = certutil.EncodeCertificates(k.ca.Leaf); err != nil {
		return err
	}
	if _, err = keyutil.PrivateKeyFromFile(k.path(tokenKeyFile)); err != nil {
		return err
	}
	if k.encryptionKey, err = os.ReadFile(k.path(encryptionKeyFile)); err != nil {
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
	caCert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "berth", NotBefore: time.Now().Add(-clockSlack)}, caKey)
	if err != nil {
		return err
	}
	ca, err := encodeKeyPair(caCert, caKey)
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
	return errors.Join(syncFolder(folder), syncFolder(filepath.Dir(folder)))
}

func writePrivate(folder string, files map[string][]byte) error {
	for name, content := range files {
		if err := renameio.WriteFile(filepath.Join(folder, name), content, 0o600, renameio.WithTempDir(folder)); err != nil {
			return err
		}
	}
	return nil
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (k *keys) issueServer(hosts ...string) (keyPair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "berth"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return k.issue(template)
}

func (k *keys) issueClient(user string, groups ...string) (keyPair, error) {
	return k.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (k *keys) issue(template *x509.Certificate) (keyPair, error) {
	template.NotBefore = time.Now().Add(-clockSlack)
	template.NotAfter = time.Now().Add(leafValidity)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, k.ca.Leaf, key.Public(), k.ca.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	return encodeKeyPair(&x509.Certificate{Raw: der}, key)
}

func encodeKeyPair(cert *x509.Certificate, key crypto.Signer) (pair keyPair, err error) {
	if pair.cert, err = certutil.EncodeCertificates(cert); err != nil {
		return pair, err
	}
	pair.key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}
