package ingresses

import (
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/reconcile"
)

// annotated takes KEY=VALUE pairs, with no prefix k8gb.io/.
func annotated(pairs string) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{}}}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		ingress.Annotations["k8gb.io/"+key] = value
	}
	return ingress
}

func TestStrategyOf(t *testing.T) {
	const invalid = "InvalidAnnotation"
	for annotations, want := range map[string]string{
		"strategy=roundRobin": "roundRobin  30",
		"strategy=failover primary-geotag=eu dns-ttl-seconds=5": "failover eu 5",
		"strategy=failover":                  invalid,
		"strategy=RoundRobin":                invalid,
		"strategy=geoip dns-ttl-seconds=30s": invalid,
	} {
		strategy, err := StrategyOf(annotated(annotations))
		got := fmt.Sprintf("%s %s %d", strategy.Type, strategy.PrimaryGeoTag, strategy.DNSTTLSeconds)
		if err != nil {
			got = reconcile.OutcomeOf(err).Reason
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", annotations, got, want)
		}
	}
}

func TestAsksForGslb(t *testing.T) {
	owned := annotated("strategy=geoip")
	owned.OwnerReferences = []metav1.OwnerReference{{Kind: "Gslb"}}
	deleted := annotated("strategy=geoip")
	deleted.DeletionTimestamp = &metav1.Time{}
	wants := map[*networkingv1.Ingress]bool{annotated("strategy="): true, annotated(""): false, owned: false, deleted: false}
	for ingress, want := range wants {
		if got := AsksForGslb(ingress); got != want {
			t.Errorf("%+v: got %t", ingress.ObjectMeta, got)
		}
	}
}

func TestAGslbKeepsItsWeightsUnderRoundRobin(t *testing.T) {
	ingress := annotated("strategy=any exposed-ip-addresses=192.0.2.1")
	for strategyType, wantWeight := range map[k8gbv1.StrategyType]int32{k8gbv1.RoundRobin: 3, k8gbv1.GeoIP: 0} {
		gslb := &k8gbv1.Gslb{}
		gslb.Spec.Strategy.Weight = map[string]int32{"eu": 3}
		applyIngress(ingress, k8gbv1.Strategy{Type: strategyType}, gslb, &gslb.Spec.Balancing)
		if gslb.Spec.Strategy.Weight["eu"] != wantWeight || gslb.Spec.ResourceRef.Name != "web" {
			t.Errorf("%s: the spec is %+v", strategyType, gslb.Spec)
		}
		if gslb.Annotations[k8gbv1.ExposedIPsAnnotation] == "" || gslb.Annotations[k8gbv1.StrategyAnnotation] != "" {
			t.Errorf("%s: the annotations are %v", strategyType, gslb.Annotations)
		}
	}
}
