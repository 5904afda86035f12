package pki

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/controlplane/datadir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestClientsOfThePreviousAuthorityTrustTheNewServer(t *testing.T) {
	before := must(Load(datadir.Dir(t.TempDir())))
	after := must(before.Replace(true, false))
	server := must(after.Issue(&x509.Certificate{DNSNames: []string{"hub"}}, time.Hour))
	chain := must(certutil.NewPoolFromBytes(after.ServerChain(server)))
	leaf := must(certutil.ParseCertsPEM(server.Cert))[0]
	for _, keys := range []*Keys{before, after} {
		roots := must(certutil.NewPoolFromBytes(keys.AuthorityPEM))
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: chain}); err != nil {
			t.Error(err)
		}
	}
	if _, err := after.Replace(true, false); err == nil || before.HasSigned(leaf) {
		t.Error("a second rotation begins before the first has ended, or the authority is the same")
	}
}

func TestARotationThatIsKilledBetweenTwoFilesIsFinishedAtTheNextStart(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	before := must(Load(dir))
	oldKey := must(os.ReadFile(before.Path(AuthorityKeyFile)))
	after := must(before.Replace(true, false))
	// The certificate has moved up, and its key has yet to.
	next := filepath.Join(after.Path(nextFolder), AuthorityKeyFile)
	if err := errors.Join(os.Mkdir(filepath.Dir(next), 0o700), os.Rename(after.Path(AuthorityKeyFile), next),
		os.WriteFile(after.Path(AuthorityKeyFile), oldKey, 0o600)); err != nil {
		t.Fatal(err)
	}
	if loaded := must(Load(dir)); !loaded.Authority.Equal(after.Authority) || !loaded.PreviousAuthority.Equal(before.Authority) {
		t.Error("it has other authorities than the rotation chose")
	}
}

func TestEarlierEncryptionKeysStayUntilTheyAreDropped(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	first := must(Load(dir))
	must(must(first.Replace(false, true)).Replace(false, true))
	third := must(Load(dir))
	if keys := third.EncryptionKeys; len(keys) != 3 || keys[2] != first.EncryptionKeys[0] || keys[0] == keys[1] || !third.NeedsReencryption {
		t.Errorf("after two rotations that were not finished, it has %d keys", len(keys))
	}
	last := must(third.DropPreviousEncryptionKeys())
	if keys := last.EncryptionKeys; len(keys) != 1 || keys[0] != third.EncryptionKeys[0] || last.NeedsReencryption {
		t.Errorf("at the end, it has %d keys", len(keys))
	}
}
