//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/test/harness"
)

// idleWindow is longer than the longest pause between retries, so that each failing object is tried within it.
const idleWindow = 11 * time.Second

// activity has counters by what they count, such as "reconciles by placement".
type activity map[string]float64

// allowances are what may happen in a idleWindow, by the first word of a counter. A controller that comes back
// every 20 ms makes some 500 reconciles in one. A slow machine only lowers the counts.
var allowances = map[string]float64{"reconciles": 55, "requests": 110, "writes": 0, "processor-seconds": idleWindow.Seconds() / 2}

var (
	sampleLine  = regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? (\S+)$`)
	sampleLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

// measure reads the metrics of a hub's API server, and those of controllers.
func measure(t *testing.T, hub *harness.Hub, controllers string) activity {
	t.Helper()
	admin, err := rest.HTTPClientFor(hub.Config)
	harness.Must(t, err)
	counts := activity{}
	scraped := scrape(t, admin, hub.Config.Host+"/metrics") + scrape(t, http.DefaultClient, controllers)
	for _, sample := range sampleLine.FindAllStringSubmatch(scraped, -1) {
		labels := map[string]string{}
		for _, label := range sampleLabel.FindAllStringSubmatch(sample[2], -1) {
			labels[label[1]] = label[2]
		}
		value, _ := strconv.ParseFloat(sample[3], 64)
		switch resource := labels["resource"]; sample[1] {
		case "controller_runtime_reconcile_total":
			counts["reconciles by "+labels["controller"]] += value
		case "controller_runtime_reconcile_panics_total":
			counts["panics"] += value
		case "process_cpu_seconds_total":
			counts["processor-seconds"] = value
		case "apiserver_request_total":
			counts["requests for "+resource] += value
			if !slices.Contains([]string{"GET", "LIST", "WATCH"}, labels["verb"]) && strings.HasPrefix(labels["code"], "2") &&
				labels["dry_run"] == "" &&
				resource != "leases" && !strings.HasSuffix(resource, "reviews") {
				counts["writes of "+resource] += value
			}
		}
	}
	for _, counter := range []string{"panics", "processor-seconds", "writes of namespaces"} {
		if _, isKnown := counts[counter]; !isKnown {
			t.Fatalf("the metrics no longer count %s", counter)
		}
	}
	return counts
}

func scrape(t *testing.T, through *http.Client, url string) string {
	t.Helper()
	response, err := through.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(t, err, harness.Equal("status of "+url, response.StatusCode, http.StatusOK))
	return string(text)
}

// checkIdle watches for one idleWindow, and returns any panic so far and whatever went past its allowance.
func checkIdle(t *testing.T, hub *harness.Hub, controllers string) error {
	t.Helper()
	before := measure(t, hub, controllers)
	time.Sleep(idleWindow)
	after := measure(t, hub, controllers)
	var faults []error
	var seen []string
	for _, counter := range slices.Sorted(maps.Keys(after)) {
		count := after[counter] - before[counter]
		if counter == "panics" {
			count = after[counter]
		}
		if count > 0 {
			seen = append(seen, fmt.Sprintf("%.4g %s", count, counter))
		}
		if count > allowances[strings.Fields(counter)[0]] {
			faults = append(faults, errors.New(seen[len(seen)-1]))
		}
	}
	t.Logf("in %v: %s", idleWindow, strings.Join(seen, ", "))
	return errors.Join(faults...)
}

func TestUnrestIsNoticed(t *testing.T) {
	// The metrics of controllers are the process's, so these need one of their own.
	if !harness.InOwnNetwork(t) {
		return
	}
	hub := harness.MustUp(t, t.TempDir(), "--controllers=none")
	hub.MustApply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: restless}}")
	mgr, err := manager.New(hub.Config, manager.Options{Scheme: kube.Scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	harness.Must(t, err)
	for name, run := range map[string]func(context.Context, *reconcile.Pass, reconcile.Request) error{
		"calm":  func(context.Context, *reconcile.Pass, reconcile.Request) error { return nil },
		"wild":  func(context.Context, *reconcile.Pass, reconcile.Request) error { panic("on purpose") },
		"stale": func(context.Context, *reconcile.Pass, reconcile.Request) error { return kube.ErrStale },
		"busy": func(context.Context, *reconcile.Pass, reconcile.Request) error {
			return reconcile.Waiting("Busy", "it polls").After(20 * time.Millisecond)
		},
		"slow": func(ctx context.Context, pass *reconcile.Pass, _ reconcile.Request) error {
			pass.RequeueAfter(3 * time.Second)
			return hub.Client.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "a"}})
		},
	} {
		err := builder.ControllerManagedBy(mgr).
			Named(name).
			For(&corev1.ConfigMap{}).
			WithOptions(reconcile.Workers[reconcile.Request](1)).
			Complete(reconcile.Loop(nil, run))
		harness.Must(t, err)
	}
	go func() { _ = mgr.Start(t.Context()) }()
	server := httptest.NewServer(promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{}))
	defer server.Close()
	<-mgr.Elected()
	harness.Eventually(t, func() error {
		found := fmt.Sprint(checkIdle(t, hub, server.URL))
		return errors.Join(harness.Contains(found, " panics", "reconciles by busy", "writes of secrets"),
			harness.Equal("calm is blamed", strings.Contains(found, "calm"), false),
			harness.Equal("stale, which backs off, is blamed", strings.Contains(found, "stale"), false))
	})
}
