package sitereport

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

func TestHostsOfAWork(t *testing.T) {
	g := Gslb{Object: &metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Status: &k8gbv1.Serving{
		Source: &k8gbv1.Source{Kind: "HTTPRoute", Namespace: "default", Name: "routes"},
		Servers: []k8gbv1.Server{
			{Host: "api", Services: []k8gbv1.ServiceRef{{Namespace: "default", Name: "api"}}},
			{Host: "www", Services: []k8gbv1.ServiceRef{{Namespace: "default", Name: "web"}}},
		},
	}}
	selectors := Selectors{{Namespace: "default", Name: "web"}: {"app": "web"}}
	for manifest, want := range map[string]string{
		"{kind: Gslb, metadata: {name: shop}}":                                    "api www",
		"{kind: Gslb, metadata: {name: shop, namespace: other}}":                  "",
		"{kind: HTTPRoute, metadata: {name: routes}}":                             "api www",
		"{kind: Service, metadata: {name: api}}":                                  "api",
		"{kind: ConfigMap, metadata: {name: api, labels: {app: web}}}":            "",
		"{kind: Pod, metadata: {labels: {app: web, tier: front}}}":                "www",
		"{kind: Deployment, spec: {template: {metadata: {labels: {app: web}}}}}":  "www",
		"{kind: Deployment, spec: {template: {metadata: {labels: {app: jobs}}}}}": "",
		"{kind: Widget, spec: {template: text}}":                                  "",
	} {
		raw, err := yaml.YAMLToJSON([]byte(manifest))
		work := &workv1.ManifestWork{}
		work.Spec.Workload.Manifests = []workv1.Manifest{{RawExtension: runtime.RawExtension{Raw: raw}}}
		if got := strings.Join(ContentsOf(work).HostsOf(g, selectors), " "); got != want || err != nil {
			t.Errorf("%s has the hosts %q, want %q: %v", manifest, got, want, err)
		}
	}
}

func TestGslbWithAnOutdatedStatusIsUnknown(t *testing.T) {
	ready := []metav1.Condition{{Type: "Ready", ObservedGeneration: 1}}
	for name, c := range map[string]struct {
		gslb Gslb
		want bool
	}{
		"current":       {Gslb{Object: &metav1.ObjectMeta{Generation: 1}, Status: &k8gbv1.Serving{Conditions: ready}}, false},
		"edited":        {Gslb{Object: &metav1.ObjectMeta{Generation: 2}, Status: &k8gbv1.Serving{Conditions: ready}}, true},
		"never written": {Gslb{Object: &metav1.ObjectMeta{}, Status: &k8gbv1.Serving{}}, true},
		"k8gb's": {
			Gslb{Object: &metav1.ObjectMeta{}, Status: &k8gbv1.Serving{}, Health: map[string]k8gbv1.Health{"www": k8gbv1.Healthy}}, false,
		},
	} {
		if got := c.gslb.IsUnknown(); got != c.want {
			t.Errorf("%s: unknown is %t", name, got)
		}
	}
}

func TestFit(t *testing.T) {
	for _, c := range []struct{ hosts, wantHosts, wantAddresses int }{{100, 100, 40}, {2000, 2000, 0}, {5000, 5000, 0}, {10000, 0, 0}} {
		site := k8gbv1.Site{GeoTag: "eu", Health: k8gbv1.Healthy, Answered: true, Addresses: slices.Repeat([]string{"192.168.100.100"}, 40)}
		spec := berthv1.SiteReportSpec{Works: []berthv1.WorkHosts{{Name: "shop"}}}
		for i := range c.hosts {
			host := fmt.Sprint("shop-", i, ".cloud.example.com")
			spec.Hosts = append(spec.Hosts, k8gbv1.Answer{Host: host, TTL: 30, Sites: []k8gbv1.Site{site, site}})
			spec.Works[0].Hosts = append(spec.Works[0].Hosts, host)
		}
		got := Fit(spec)
		if !fits(got) || len(got.Hosts) != c.wantHosts || (got.Incomplete != "") != (c.wantHosts == 0) {
			t.Fatalf("of %d hosts it keeps %d, and says %q", c.hosts, len(got.Hosts), got.Incomplete)
		}
		for _, answer := range got.Hosts {
			if kept := answer.Sites[1]; len(kept.Addresses) != c.wantAddresses || !kept.Answered || kept.Health != site.Health || answer.TTL != 30 {
				t.Fatalf("of %d hosts it makes %+v", c.hosts, answer)
			}
		}
	}
}
