package integration

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"berth.dev/berth/test/harness"
)

func TestPageIsGuardedAndMetricsCoverEveryArea(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "-f", quickstart(), "--web-host=berth.example.com"))
	address, token, _ := strings.Cut(f.Hub.Page(t), "#token=")
	ask := func(method, path, host, token string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), method, address+path, nil)
		f.Must(err)
		request.Host = host
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := new(http.Transport).RoundTrip(request)
		f.Must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		f.Must(err)
		return response.StatusCode, string(body)
	}
	for _, c := range []struct {
		method, path, host, token string
		want                      int
	}{
		{"GET", "api/overview", "localhost:1", token, 200},
		{"GET", "api/overview", "berth.example.com", token, 200},
		{"GET", "api/overview", "rebound.example.com", token, 421},
		{"GET", "", "rebound.example.com", "", 421},
		{"GET", "api/overview", "", "", 401},
		{"GET", "api/explain?kind=Placement&namespace=shop&name=web", "", "wrong", 401},
		{"POST", "api/overview", "", token, 405},
		{"GET", "api/explain?kind=Secret&namespace=shop&name=orders-default-user", "", token, 404},
		{"GET", "metrics", "rebound.example.com", "", 421},
	} {
		status, _ := ask(c.method, c.path, c.host, c.token)
		f.Must(harness.Equal(c.method+" "+c.path+" at "+c.host, status, c.want))
	}
	var metrics string
	f.Eventually(func() error {
		_, metrics = ask("GET", "metrics", "", "")
		return harness.Contains(metrics, `berth_queue_depth{controller="serverbinder"} 0`,
			`berth_servers{phase="Reserved"} 3`,
			`berth_objects{area="metal",kind="ServerClaim",state="Waiting"} 1`,
			`berth_objects{area="placement",kind="Placement",state="Ready"} 1`,
			`berth_object_ready{kind="ManagedCluster",name="paris",namespace="",reason="InventoryOnly"} 1`,
			`berth_traffic_share{geotag="local",host="shop.cloud.example.com"} 1`,
			`area="mysql",kind="PerconaServerMySQL",state="Waiting"} 1`,
			`area="rabbitmq",kind="RabbitmqCluster",state="Waiting"} 1`,
			`area="binding"`)
	})
	rules, err := os.ReadFile(filepath.Join(harness.Root(), "examples/monitoring/alerts.rules"))
	f.Must(err)
	for _, name := range regexp.MustCompile(`berth_\w+`).FindAllString(string(rules), -1) {
		// These need a peer, or pods.
		if name != "berth_dns_peer_up" && !strings.HasPrefix(name, "berth_mysql_") {
			f.Must(harness.Contains(metrics, "# TYPE "+name+" "))
		}
	}
}
