package integration

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/test/harness"
)

// quickstartTeams has the quickstart in the namespace shop, and beside it the team $ID-web with a Placement, a set and a claim.
func quickstartTeams(t *testing.T) (f, web *fixture) {
	t.Helper()
	t.Parallel()
	f = setUp(t, ownHub(t, "-f", quickstart()))
	web = f.team("web", "--cluster-set", "production", "--view-group", "auditors")
	web.place("numberOfClusters: 1")
	web.replicaSet("", mapManifest("m", "v: one"))
	web.claim("mine", "serverRef: {name: rack-b1}")
	web.applyAll(harness.Gslb{Name: "site", Host: "shop.cloud.example.com", Addresses: "192.0.2.9"}.YAML())
	web.awaitWaiting("mine", "ServerNotFree", "a claim of another namespace")
	web.awaitGslb("site", "Ready=False/HostTaken")
	web.awaitReplicaSet("Ready=False/Progressing", "ready on 0 of 1")
	return f, web
}

// othersNames are those of the quickstart's objects.
var othersNames = []string{"shop/", "search-", "catalogue", "orders"}

func TestTeamWorksWithTheRightsOfOneNamespace(t *testing.T) {
	f, web := quickstartTeams(t)

	t.Run("roles", func(t *testing.T) {
		viewer := f.asUser("vic", "--group", "auditors")
		viewer.Namespace = web.Namespace
		for resource, want := range map[string]string{
			"serverclaims": "view edit", "placements": "view edit", "gslbs.k8gb.io": "view edit", "queues": "view edit",
			"perconaservermysqls": "view edit", "rabbitmqclusters": "view edit", "servicebindings": "view edit",
			"placementdecisions": "view", "managedclustersetbindings": "view", "dnsendpoints": "view", "serverbootconfigurations": "view",
			"manifestworkreplicasets": "edit", "manifestworks": "",
		} {
			harness.Must(t,
				harness.Equal("a viewer lists "+resource, viewer.may("list", resource), strings.Contains(want, "view")),
				harness.Equal("an editor creates "+resource, web.may("create", resource), strings.Contains(want, "edit")),
			)
		}
		harness.Must(t,
			harness.Equal("a viewer writes", viewer.may("create", "placements"), false),
			harness.Equal("an editor writes a status", web.may("update", "placements", "--subresource=status"), false),
		)
		status := viewer.Berth("status", "-n", web.Namespace)
		harness.Must(t, harness.Contains(status.Stdout, "mine"), harness.Contains(status.Stderr, "may not list manifestworkreplicasets"))
		viewer.Berth("status").Refused(t, "give yours with -n")
	})
	t.Run("status and explain", func(t *testing.T) {
		status := web.Berth("status").Succeeded(t)
		harness.Must(t, harness.Contains(status, "Placements", "Work sets", "mine", "site"), lacks(status, othersNames...))
		for object, part := range map[string]string{
			"placement/p": "Selected", "manifestworkreplicaset/s": "ready on 0 of 1", "serverclaim/mine": "another namespace",
			"gslb/site": "held by",
		} {
			explanation := web.Berth("explain", object).Succeeded(t)
			harness.Must(t, harness.Contains(explanation, part), lacks(explanation, othersNames...))
		}
		web.Berth("status", "-n", "shop").Refused(t, "none of berth's kinds in the namespace shop")
		web.Berth("explain", "placement/web", "-n", "shop").Refused(t, "forbidden")
	})
	t.Run("plan", func(t *testing.T) {
		plan := web.plan(placementYAML("numberOfClusters: 3"), claimYAML("second", ""),
			mysqlYAML("mysql: {clusterType: async, image: i, size: 1}"))
		harness.Must(t,
			harness.Equal("clusters gained", len(plan.targets(dryrun.Gains)), 2),
			harness.Equal("deliveries", plan.targets(dryrun.Delivers), plan.targets(dryrun.Gains)),
			lacks(fmt.Sprint(plan), append(othersNames, "shop ")...),
		)
	})
	t.Run("page", func(t *testing.T) {
		page := harness.MustStart(t, harness.Berth(), "page", "--listen=127.0.0.1:0", "--kubeconfig", web.Hub.Kubeconfig())
		harness.Must(t, page.AwaitOutput("\n"))
		link := regexp.MustCompile(`(http\S+)#code=(\S+)`).FindStringSubmatch(page.Stdout.String())
		address, code := link[1], link[2]
		status, token := askPage(t, http.MethodPost, address+"sign-in", "", code)
		harness.Must(t, harness.Equal("the first use", status, http.StatusOK))
		status, _ = askPage(t, http.MethodPost, address+"sign-in", "", code)
		harness.Must(t, harness.Equal("the second use", status, http.StatusUnauthorized))
		status, _ = askPage(t, http.MethodGet, address+"api/overview", code, "")
		harness.Must(t, harness.Equal("the code as a token", status, http.StatusUnauthorized))
		_, overview := askPage(t, http.MethodGet, address+"api/overview", token, "")
		harness.Must(t, harness.Contains(overview, `"mine"`, `"site"`), lacks(overview, append(othersNames, `"shop"`)...))
		status, _ = askPage(t, http.MethodGet, address+"api/explain?kind=Placement&namespace=shop&name=web", token, "")
		harness.Must(t, harness.Equal("another's object", status, http.StatusForbidden), lacks(page.Stdout.String(), token))
	})
	t.Run("a pod's log has no token", func(t *testing.T) {
		cmd := harness.Command(t.TempDir(), harness.Berth(), "run", "--controllers=none", "--web-listen=127.0.0.1:0",
			"--kubeconfig", f.Hub.Kubeconfig())
		cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST=127.0.0.1")
		pod, err := harness.Start(cmd)
		harness.Must(t, err)
		defer pod.Stop(syscall.SIGINT)
		harness.Must(t, pod.AwaitOutput("/metrics"), harness.Contains(pod.Stdout.String(), "run berth page"), lacks(pod.Stdout.String(), "token"))
		address := regexp.MustCompile(`(http\S+)metrics`).FindStringSubmatch(pod.Stdout.String())[1]
		status, _ := askPage(t, http.MethodGet, address+"api/overview", "", "")
		harness.Must(t, harness.Equal("with no token", status, http.StatusUnauthorized))
	})
	t.Run("team create", func(t *testing.T) {
		printed := harness.RunBerth(t, "team", "create", web.Namespace, "--cluster-set=production", "--view-group=auditors",
			"--dry-run", "-o=yaml")
		applied := f.Command(harness.Berth(), printed.Succeeded(t), "apply", "-f", "-").Succeeded(t)
		harness.Must(t, harness.Equal("unchanged objects", strings.Count(applied, "unchanged"), 4))
		sharing := f.Berth("team", "create", "guests", "--cluster-set=production", "--member-namespace", web.Namespace)
		harness.Must(t, harness.Contains(sharing.Stderr, "shares a member namespace with "+web.Namespace))
		f.Berth("team", "create", "paris").Refused(t, "holds the works of the cluster")
		f.Berth("team", "create", "new", "--cluster-set=prod").Refused(t, `no ManagedClusterSet "prod"`, "production")
		f.Berth("team", "create", "new", "--cluster-set=production", "--member-namespace=kube-system").Refused(t, "whole cluster")
		f.Berth("team", "create", "new", "--member-role=view").Refused(t, "--cluster-set")
		harness.Must(t, lacks(f.Kubectl("get", "namespaces", "-o", "name"), "/new"))
	})
}

func askPage(t *testing.T, method, url, token, body string) (status int, _ string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	harness.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := new(http.Transport).RoundTrip(request)
	harness.Must(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	return response.StatusCode, string(content)
}
