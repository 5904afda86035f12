package gslb

import (
	"slices"
	"strconv"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
)

// convertIngress turns the extensions/v1beta1 form into today's.
func convertIngress(old ohmyglbv1.IngressSpec) networkingv1.IngressSpec {
	var spec networkingv1.IngressSpec
	if old.Backend != nil {
		spec.DefaultBackend = new(convertBackend(*old.Backend))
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

// hostsOf lists the rules' hosts once each, in order.
func hostsOf(spec ohmyglbv1.IngressSpec) []string {
	var hosts []string
	for _, rule := range spec.Rules {
		if rule.Host != "" && !slices.Contains(hosts, rule.Host) {
			hosts = append(hosts, rule.Host)
		}
	}
	return hosts
}

// servicesOf lists the backends' Services once each, by name.
func servicesOf(spec ohmyglbv1.IngressSpec) []string {
	var services []string
	if spec.Backend != nil {
		services = append(services, spec.Backend.ServiceName)
	}
	for _, rule := range spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				services = append(services, path.Backend.ServiceName)
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}
