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
	firstAdmin := f.Hub.Client
	reconnect := func() {
		renewed, err := harness.Connect(f.Hub.Dir)
		f.Must(err)
		f.Hub.Config, f.Hub.Client = renewed.Config, renewed.Client
	}
	credentials := func() agent.Credentials {
		reconnect()
		loaded, err := agent.Load(t.Context(), f.Hub.Client)
		f.Must(err)
		return loaded
	}
	content, err := os.ReadFile(f.Hub.Kubeconfig())
	f.Must(err)
	copied := harness.WriteFile(t, "kubeconfig", string(content))
	f.Kubectl("config", "set-context", "mine", "--user=berth")

	// The hub is its own member, so the agent has two certificates to keep up with: its own, and the kubeconfig's.
	f.Berth("join", "--hub", f.Hub.Kubeconfig(), "--name", "self").Succeeded(t)
	running := harness.MustStart(t, harness.Berth(), "agent", "--kubeconfig", f.Hub.Kubeconfig())
	f.Berth("accept", "self", "--timeout=1m").Succeeded(t)
	first, err := certutil.ParseCertsPEM([]byte(credentials().Certificate))
	f.Must(err)
	output := f.Command(harness.Kubectl(), "", "get", "namespaces").Stderr
	f.Must(harness.Contains(output, "Warning: your certificate ends at", "berth kubeconfig"))

	f.Must(harness.Equal("the agent's certificate is short", time.Until(first[0].NotAfter) <= life, true))
	time.Sleep(time.Until(first[0].NotAfter) + time.Second)

	t.Log("what was issued at first has ended")
	got := apierrors.IsUnauthorized(firstAdmin.List(t.Context(), &corev1.NamespaceList{}))
	f.Must(harness.Equal("the first kubeconfig is refused", got, true))
	f.Berth("status", "--kubeconfig", copied).Refused(t, "berth-admin expired at", "berth kubeconfig")

	t.Log("the kubeconfig, the server, the controllers and the agent go on")
	f.Berth("status").Succeeded(t)
	f.Must(harness.Contains(f.Kubectl("config", "get-contexts"), "mine"))
	reconnect()
	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	reconnect()
	c := workFixture{newFixture(t, f.Hub, "self"), f}
	c.send("w", "", mapManifest("delivered", "a: b"))
	f.awaitData("delivered", map[string]string{"a": "b"})
	renewals := strings.Count(running.Stdout.String(), "is renewed")
	f.Must(harness.Equal(fmt.Sprint("the agent renewed, and not over and over: ", &running.Stdout), renewals >= 1 && renewals < 20, true))
	reconnect()
}

func TestWhatCannotBeRenewedHasNoEnd(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	authority, err := certutil.ParseCertsPEM(f.Hub.Config.CAData)
	f.Must(err)
	loopback := &tls.Config{ServerName: "apiserver-loopback-client", InsecureSkipVerify: true}
	inside, err := tls.Dial("tcp", strings.TrimPrefix(f.Hub.Config.Host, "https://"), loopback)
	f.Must(err)
	defer inside.Close()
	f.Must(harness.Equal("the authority's last year", authority[0].NotAfter.Year(), 9999),
		harness.Equal("that of the certificate for berth's own clients", inside.ConnectionState().PeerCertificates[0].NotAfter.Year(), 9999))
	for _, path := range []string{"/livez", "/healthz", "/readyz"} {
		checks := f.Kubectl("get", "--raw", path+"?verbose")
		f.Must(
			harness.Contains(checks, "ping"),
			harness.Equal(path+" waits for a certificate's end", strings.Contains(checks, "loopback"), false),
		)
	}
}
