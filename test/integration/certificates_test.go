package integration

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/test/harness"
)

func TestEverythingOutlivesItsFirstCertificate(t *testing.T) {
	t.Parallel()
	const life = 40 * time.Second
	f := setUp(t, func() (*harness.Hub, error) {
		withShortLife := []string{"env", "BERTH_CERTIFICATE_LIFE=" + life.String()}
		return harness.MustUpThrough(t, withShortLife, harness.DataDir(t), "--controllers=fleet,metal"), nil
	})
	firstAdmin := f.hub.Client
	reconnect := func() {
		renewed, err := harness.Connect(f.hub.Dir)
		f.must(err)
		f.hub.Config, f.hub.Client = renewed.Config, renewed.Client
	}
	credentials := func() agent.Credentials {
		reconnect()
		loaded, err := agent.Load(t.Context(), f.hub.Client)
		f.must(err)
		return loaded
	}
	content, err := os.ReadFile(f.hub.Kubeconfig())
	f.must(err)
	copied := writeFile(t, "kubeconfig", string(content))
	f.kubectl("config", "set-context", "mine", "--user=berth")

	// The hub is its own member, so the agent has two certificates to keep up with: its own, and the kubeconfig's.
	f.berth("join", "--hub", f.hub.Kubeconfig(), "--name", "self").succeeded(t)
	running := harness.MustStart(t, harness.Berth(), "agent", "--kubeconfig", f.hub.Kubeconfig())
	f.berth("accept", "self", "--timeout=1m").succeeded(t)
	first, err := certutil.ParseCertsPEM([]byte(credentials().Certificate))
	f.must(err)
	f.must(contains(f.command(harness.Kubectl(), "", "get", "namespaces").stderr, "Warning: your certificate ends at", "berth kubeconfig"))

	f.must(equal("the agent's certificate is short", time.Until(first[0].NotAfter) <= life, true))
	time.Sleep(time.Until(first[0].NotAfter) + time.Second)

	t.Log("what was issued at first has ended")
	f.must(equal("the first kubeconfig is refused", apierrors.IsUnauthorized(firstAdmin.List(t.Context(), &corev1.NamespaceList{})), true))
	f.berth("status", "--kubeconfig", copied).refused(t, "berth-admin expired at", "berth kubeconfig")

	t.Log("the kubeconfig, the server, the controllers and the agent go on")
	f.berth("status").succeeded(t)
	f.must(contains(f.kubectl("config", "get-contexts"), "mine"))
	reconnect()
	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	reconnect()
	c := courier{&fixture{T: t, hub: f.hub, id: "self"}, f}
	c.send("w", "", mapManifest("delivered", "a: b"))
	f.awaitData("delivered", map[string]string{"a": "b"})
	renewals := strings.Count(running.Stdout.String(), "is renewed")
	f.must(equal(fmt.Sprint("the agent renewed, and not over and over: ", &running.Stdout), renewals >= 1 && renewals < 20, true))
	reconnect()
}

func TestWhatCannotBeRenewedHasNoEnd(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	authority, err := certutil.ParseCertsPEM(f.hub.Config.CAData)
	f.must(err)
	loopback := &tls.Config{ServerName: "apiserver-loopback-client", InsecureSkipVerify: true}
	inside, err := tls.Dial("tcp", strings.TrimPrefix(f.hub.Config.Host, "https://"), loopback)
	f.must(err)
	defer inside.Close()
	f.must(equal("the authority's last year", authority[0].NotAfter.Year(), 9999),
		equal("that of the certificate for berth's own clients", inside.ConnectionState().PeerCertificates[0].NotAfter.Year(), 9999))
	for _, path := range []string{"/livez", "/healthz", "/readyz"} {
		checks := f.kubectl("get", "--raw", path+"?verbose")
		f.must(contains(checks, "ping"), equal(path+" waits for a certificate's end", strings.Contains(checks, "loopback"), false))
	}
}
