package integration

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

func (f *fixture) awaitEnd(open watch.Interface) {
	f.Helper()
	// The hub's periodic check comes later than this.
	deadline := time.After(20 * time.Second)
	for {
		select {
		case _, isOpen := <-open.ResultChan():
			if !isOpen {
				return
			}
		case <-deadline:
			f.Fatal("the watch is still open")
		}
	}
}

func (f *fixture) watchConfigMaps() watch.Interface {
	f.Helper()
	open, err := f.Hub.Client.Watch(f.Context(), &corev1.ConfigMapList{}, client.InNamespace(f.Namespace))
	f.Must(err)
	return open
}

// isShutOut waits for an answer that is either a list or a refusal of the credentials.
func (f *fixture) isShutOut() (isRefused bool) {
	f.Helper()
	f.Eventually(func() error {
		err := f.Hub.Client.List(f.Context(), &corev1.ConfigMapList{}, client.InNamespace(f.Namespace))
		isRefused = apierrors.IsUnauthorized(err)
		if isRefused {
			return nil
		}
		return err
	})
	return isRefused
}

// copyOfKubeconfig is the same test with a copy of the data directory's, which the hub does not rewrite.
func (f *fixture) copyOfKubeconfig() *fixture {
	f.Helper()
	content, err := os.ReadFile(f.Hub.Kubeconfig())
	f.Must(err)
	return f.withKubeconfig(string(content))
}

// reconnect takes up the data directory's present kubeconfig.
func (f *fixture) reconnect() {
	f.Helper()
	fresh, err := harness.Connect(f.Hub.Dir)
	f.Must(err)
	f.Hub.Config, f.Hub.Client = fresh.Config, fresh.Client
}

func TestKubeconfigsAreListedAndRevoked(t *testing.T) {
	t.Parallel()
	listen := "--listen=" + harness.FreeDNSAddress(t)
	f := setUp(t, ownHub(t, "--controllers=placement", listen))
	ana := f.team("shop")
	ben := f.asUser("ben", "--group", ana.Namespace)
	ben.Namespace = ana.Namespace
	name := ana.Namespace + "-ana"
	f.Must(harness.Contains(f.Berth("kubeconfig", "list").Succeeded(t), name, "ben", "berth-admin"))
	ben.Berth("kubeconfig", "revoke", name).Refused(t, "only the hub's administrator")
	ben.Berth("rotate").Refused(t, "only the hub's administrator")
	f.Berth("kubeconfig", "revoke", "anna").Refused(t, "no kubeconfig on record")

	open := ana.watchConfigMaps()
	f.Must(harness.Contains(f.Berth("kubeconfig", "revoke", name).Succeeded(t), "Revoked 1 kubeconfig"))
	f.awaitEnd(open)
	f.Must(harness.Equal("she is shut out", ana.isShutOut(), true), harness.Equal("her colleague is", ben.isShutOut(), false))
	ana.Berth("status").Refused(t, "revoked")

	t.Log("the administrator's")
	leaked := f.copyOfKubeconfig()
	disguised := rest.CopyConfig(leaked.Hub.Config)
	disguised.Impersonate = rest.ImpersonationConfig{UserName: "system:berth", Groups: []string{"system:masters"}}
	open = f.withConfig(disguised).watchConfigMaps()
	f.Berth("kubeconfig", "revoke", "berth-admin").Succeeded(t)
	f.awaitEnd(open)
	f.Must(harness.Equal("the copy is shut out", leaked.isShutOut(), true))
	f.reconnect()
	f.boundSet("main", "")
	f.place("")
	f.awaitCount(0, "AllManagedClusterSetsEmpty")

	t.Log("after a kill")
	f.Hub.Stop(syscall.SIGKILL)
	f.Hub = harness.MustUp(t, f.Hub.Dir, "--controllers=none", listen)
	again := f.asUser(name, "--group", ana.Namespace)
	again.Namespace = ana.Namespace
	f.Must(harness.Equal("shut out", []bool{ana.isShutOut(), leaked.isShutOut(), ben.isShutOut(), again.isShutOut()},
		[]bool{true, true, false, false}))
}

func TestRotationReplacesTheKeysWhileMembersStayConnected(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=fleet"))
	m := f.member("a")
	m.startAgent()
	f.Berth("accept", m.name, "--timeout=1m").Succeeded(t)
	m.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}")
	deliver := func(value string) {
		t.Helper()
		workFixture{newFixture(t, f.Hub, m.name), m.fixture}.send("w", "", mapManifest("m", "v: "+value))
		m.awaitData("m", texts{"v": value})
	}
	deliver("before")
	f.apply("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}")
	leaked, oldAgent := f.copyOfKubeconfig(), m.credentials()
	keyDigests := func() (all string) {
		for _, name := range []string{"ca.key", "encryption.key", "service-account.key"} {
			content, err := os.ReadFile(filepath.Join(f.Hub.Dir, "pki", name))
			f.Must(err)
			all += fmt.Sprintf("%x ", sha256.Sum256(content))
		}
		return all
	}
	before := strings.Fields(keyDigests())

	f.Must(harness.Contains(f.Berth("rotate").Succeeded(t), "encryption key is replaced", "no longer trusts the old authority"))
	f.reconnect()
	deliver("after")
	withOld := oldAgent.Config()
	withOld.CAData, withOld.Proxy = f.Hub.Config.CAData, kube.NoProxy
	f.Must(
		lacks(keyDigests(), before...),
		harness.Equal("the agent trusts the new authority", m.credentials().Authority, string(f.Hub.Config.CAData)),
		harness.Equal("its old certificate is refused", f.withConfig(withOld).isShutOut(), true),
		harness.Equal("the old kubeconfig is refused", leaked.isShutOut(), true),
	)

	t.Log("the hub is killed halfway, while the member is away")
	m.link.Cut()
	forged := f.copyOfCertificate(new(m.credentials()).Config())
	f.Must(harness.Contains(f.Berth("rotate", "--timeout=0").Stderr, "still in use on "+m.name, "--force"))
	f.Must(harness.Contains(f.Berth("rotate", "authority", "--timeout=0").Stdout, "not replaced again"))
	f.Hub.Stop(syscall.SIGKILL)
	f.Hub = harness.MustUp(t, f.Hub.Dir, "--controllers=fleet")
	forged.CAData = f.Hub.Config.CAData
	f.Must(harness.Equal("a certificate made with the stolen key is refused", f.withConfig(forged).isShutOut(), true))
	m.link.Heal()
	f.Eventually(func() error {
		return harness.Equal("the agent's authority", m.credentials().Authority, string(f.Hub.Config.CAData))
	})
	deliver("again")
	f.Eventually(func() error {
		left, _ := filepath.Glob(filepath.Join(f.Hub.Dir, "pki", "previous-*"))
		return harness.Equal("earlier keys", left, nil)
	})
	f.Must(harness.Equal("the Secret", string(harness.Find[corev1.Secret](f, "s").Data["password"]), "hunter2"))
}

// copyOfCertificate signs the config's certificate anew with the hub's key, as someone who has a copy of the data directory could.
func (f *fixture) copyOfCertificate(config *rest.Config) *rest.Config {
	f.Helper()
	keys, err := pki.Load(datadir.Dir(f.Hub.Dir))
	f.Must(err)
	chain, err := certutil.ParseCertsPEM(config.CertData)
	f.Must(err)
	pair, err := keys.Issue(&x509.Certificate{Subject: chain[0].Subject, ExtKeyUsage: chain[0].ExtKeyUsage}, time.Hour)
	f.Must(err)
	config.Host, config.Proxy, config.CertData, config.KeyData = f.Hub.Config.Host, kube.NoProxy, pair.Cert, pair.Key
	return config
}

func (f *fixture) withConfig(config *rest.Config) *fixture {
	f.Helper()
	c, err := client.NewWithWatch(config, client.Options{Scheme: kube.Scheme, Mapper: f.Hub.Client.RESTMapper(), FieldOwner: "test"})
	f.Must(err)
	return newFixture(f.T, &harness.Hub{Config: config, Client: c}, f.Namespace)
}

func TestKillsDuringRotationsLoseNoSecret(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	const count = 300
	for i := range count {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: fmt.Sprint("s", i)}, StringData: texts{"p": "x"}}
		f.Must(f.Hub.Client.Create(t.Context(), secret))
	}
	keyFile := filepath.Join(f.Hub.Dir, "pki", "encryption.key")
	for _, delay := range []time.Duration{0, 400 * time.Millisecond} {
		before, err := os.ReadFile(keyFile)
		f.Must(err)
		harness.MustStart(t, harness.Berth(), "rotate", "--data-dir", f.Hub.Dir)
		f.Eventually(func() error {
			now, err := os.ReadFile(keyFile)
			return errors.Join(err, harness.Equal("the key is the same", bytes.Equal(now, before), false))
		})
		time.Sleep(delay)
		f.Hub.Stop(syscall.SIGKILL)
		authority := f.Hub.Config.CAData
		f.Hub = harness.MustUp(t, f.Hub.Dir, "--controllers=none")
		var secrets corev1.SecretList
		f.Must(f.Hub.Client.List(t.Context(), &secrets, client.InNamespace(f.Namespace)),
			harness.Equal("Secrets", len(secrets.Items), count),
			harness.Equal("the authority is the same", bytes.Equal(f.Hub.Config.CAData, authority), false))
		f.Eventually(func() error {
			left, _ := filepath.Glob(filepath.Join(f.Hub.Dir, "pki", "previous-*"))
			return harness.Equal("earlier keys", left, nil)
		})
	}
}

// TestHubTakesOIDC has a stand-in for the provider, which serves its discovery document and its key.
func TestHubTakesOIDC(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	routes := http.NewServeMux()
	provider := httptest.NewTLSServer(routes)
	t.Cleanup(provider.Close)
	routes.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, provider.URL, provider.URL+"/keys")
	})
	routes.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), Algorithm: "RS256"}}})
	})
	const format = `
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt: [{
  issuer: {url: %q, audiences: [berth], certificateAuthority: %q},
  claimMappings: {username: {claim: sub, prefix: "oidc:"}, groups: {claim: groups, prefix: "oidc:"}}}]`
	config := fmt.Sprintf(format, provider.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}))
	mistaken := harness.WriteFile(t, "oidc.yaml", strings.Replace(config, "audiences", "audience", 1))
	harness.RunBerth(t, harness.UpArgs(t.TempDir(), "--authentication-config", mistaken)...).Refused(t, "unknown field", "audience")

	f := setUp(t, ownHub(t, "--controllers=none", "--authentication-config", harness.WriteFile(t, "oidc.yaml", config)))
	f.Berth("team", "create", f.Namespace, "--group", "oidc:shop").Succeeded(t)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	f.Must(err)
	signIn := func(audience string) *fixture {
		end := jwt.NewNumericDate(time.Now().Add(time.Hour))
		claims := jwt.Claims{Issuer: provider.URL, Subject: "ana", Audience: jwt.Audience{audience}, Expiry: end}
		user := rest.AnonymousClientConfig(f.Hub.Config)
		user.BearerToken, err = jwt.Signed(signer).Claims(claims).Claims(struct {
			Groups []string `json:"groups"`
		}{[]string{"shop"}}).CompactSerialize()
		f.Must(err)
		return f.withConfig(user)
	}
	ana := signIn("berth")
	f.Eventually(func() error { return ana.tryApply(configMapYAML("c", "one")) })
	f.Must(
		harness.Contains(f.Berth("history", "configmap/c", "-n", f.Namespace).Succeeded(t), "oidc:ana"),
		harness.Equal("a token for another audience is refused", signIn("other").isShutOut(), true),
		harness.Equal("so is no token", f.withConfig(rest.AnonymousClientConfig(f.Hub.Config)).isShutOut(), true),
	)
}
