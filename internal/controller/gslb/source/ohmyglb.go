package source

import (
	"slices"
	"strconv"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// convertEarly puts a Gslb of ohmyglb.absa.oss, k8gb's first API, in the current form. That API never checked its strategy.
func convertEarly(early *ohmyglbv1.Gslb) (spec k8gbv1.GslbSpec, ignored []status.Ignored) {
	spec.Ingress = convertIngress(early.Spec.Ingress)
	strategy := k8gbv1.Strategy{Type: k8gbv1.StrategyType(early.Spec.Strategy)}
	if strategy.Type == k8gbv1.Failover {
		strategy.PrimaryGeoTag = early.Annotations[k8gbv1.PrimaryGeoTagAnnotation]
	}
	if strategy.PrimaryGeoTag == "" && !slices.Contains([]k8gbv1.StrategyType{k8gbv1.RoundRobin, k8gbv1.GeoIP}, strategy.Type) {
		strategy.Type = k8gbv1.RoundRobin
		ignored = []status.Ignored{{
			Fields: []string{"spec.strategy"},
			Why:    "roundRobin is used; the others are geoip, and failover with the annotation " + k8gbv1.PrimaryGeoTagAnnotation,
		}}
	}
	spec.Strategy = strategy
	return spec, ignored
}

// convertIngress turns the extensions/v1beta1 form into that of networking.k8s.io/v1.
func convertIngress(old ohmyglbv1.IngressSpec) (spec k8gbv1.IngressSpec) {
	if old.Backend != nil {
		spec.Backend = new(convertBackend(*old.Backend))
	}
	for _, tls := range old.TLS {
		spec.TLS = append(spec.TLS, networkingv1.IngressTLS(tls))
	}
	for _, oldRule := range old.Rules {
		rule := networkingv1.IngressRule{Host: oldRule.Host}
		if oldRule.HTTP != nil {
			rule.HTTP = &networkingv1.HTTPIngressRuleValue{}
			for _, path := range oldRule.HTTP.Paths {
				rule.HTTP.Paths = append(rule.HTTP.Paths, networkingv1.HTTPIngressPath{
					Path:     path.Path,
					PathType: new(networkingv1.PathTypeImplementationSpecific),
					Backend:  convertBackend(path.Backend),
				})
			}
		}
		spec.Rules = append(spec.Rules, rule)
	}
	return spec
}

func convertBackend(old ohmyglbv1.IngressBackend) networkingv1.IngressBackend {
	service := &networkingv1.IngressServiceBackend{Name: old.ServiceName}
	// A port's name needs a letter, so a quoted number can only mean the number.
	if number, err := strconv.ParseInt(old.ServicePort.String(), 10, 32); err == nil {
		service.Port.Number = int32(number)
	} else if old.ServicePort.Type == intstr.String {
		service.Port.Name = old.ServicePort.StrVal
	}
	return networkingv1.IngressBackend{Service: service}
}
