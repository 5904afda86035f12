package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// DataDir returns the data directory of a new hub that has been started once, which halves the work of starting it.
// A test of the first start takes an empty folder instead.
func DataDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, FillDataDir(dir))
	return dir
}

// FillDataDir makes a folder such a directory. Each has an authority of its own, so that no hub accepts another's clients.
func FillDataDir(dir string) error {
	files, err := firstStartFiles()
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	return writeAuthority(filepath.Join(dir, "pki"))
}

// firstStartFiles has the store and the keys that one real first start leaves, by their paths in the directory.
var firstStartFiles = sync.OnceValues(func() (map[string][]byte, error) {
	dir, err := os.MkdirTemp("", "berth-first-start-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	hub, err := Up(dir, "--controllers=none")
	if err != nil {
		return nil, err
	}
	if status := hub.Stop(syscall.SIGINT); status != 0 {
		return nil, fmt.Errorf("the first hub ended with status %d: %s", status, &hub.Stderr)
	}
	files, tree := map[string][]byte{}, os.DirFS(dir)
	patterns := []string{"format", "pki/encryption.key", "pki/service-account.key", "etcd/member/snap/*", "etcd/member/wal/*.wal"}
	for _, pattern := range patterns {
		names, _ := fs.Glob(tree, pattern)
		if len(names) == 0 {
			return nil, fmt.Errorf("the first hub has left no %s", pattern)
		}
		for _, name := range names {
			files[name], err = fs.ReadFile(tree, name)
			if err != nil {
				return nil, err
			}
		}
	}
	return files, nil
})

func writeAuthority(folder string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "berth"},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Now().AddDate(10, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return errors.Join(certErr, keyErr,
		os.WriteFile(filepath.Join(folder, "ca.crt"), certPEM, 0o600),
		os.WriteFile(filepath.Join(folder, "ca.key"), keyPEM, 0o600))
}
