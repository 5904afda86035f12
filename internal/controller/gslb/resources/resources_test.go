package resources

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	networkingv1 "k8s.io/api/networking/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

func TestMirrorEndpoints(t *testing.T) {
	policy := strategy.Policy{Strategy: k8gbv1.RoundRobin, TTL: 5, Weights: map[string]int32{"eu": 3}}
	us := strategy.Site{Tag: "us", Health: k8gbv1.Healthy, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.2")}}
	for health, want := range map[k8gbv1.Health][]string{
		k8gbv1.Healthy: {
			"localtargets-web.z.test 5 A [192.0.2.1] map[]",
			"localtargets-web.z.test 5 AAAA [2001:db8::1] map[]",
			"web.z.test 5 A [192.0.2.1] map[strategy:roundRobin weight-eu-0-3:192.0.2.1]",
			"web.z.test 5 AAAA [2001:db8::1] map[strategy:roundRobin weight-eu-1-3:2001:db8::1]",
		},
		k8gbv1.Unhealthy: {"web.z.test 5 A [192.0.2.2] map[strategy:roundRobin]"},
	} {
		eu := strategy.Site{Tag: "eu", Health: health}
		eu.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
		answer := engine.Answer{Decision: strategy.Decide(policy, []strategy.Site{eu, us}), Host: "web.z.test", Policy: policy, Local: eu}
		var got []string
		for _, e := range MirrorEndpoints([]engine.Answer{answer}) {
			got = append(got, fmt.Sprintf("%s %d %s %v %v", e.DNSName, e.RecordTTL, e.RecordType, e.Targets, e.Labels))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", health, diff)
		}
	}
}

func TestAnIngressKeepsItsDefaultClass(t *testing.T) {
	for want, class := range map[string]*string{"default": nil, "asked": new("asked")} {
		gslb := &k8gbv1.Gslb{}
		gslb.Spec.Ingress.IngressClassName = class
		ingress := &networkingv1.Ingress{Spec: networkingv1.IngressSpec{IngressClassName: new("default")}}
		updateIngress(ingress, source.GslbOf(gslb))
		if diff := cmp.Diff(&want, ingress.Spec.IngressClassName); diff != "" {
			t.Error(diff)
		}
	}
}
