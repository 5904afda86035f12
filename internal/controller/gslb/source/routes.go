package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// routes is what a referenced object says.
type routes struct {
	servers []k8gbv1.Server
	// withoutBackend lists the hosts of Ingress rules that lead nowhere.
	withoutBackend []string
	// discover returns the load balancer's addresses and host names, or why it cannot.
	discover func() ([]string, error)
}

// add lists each host once, and each of its Services.
func (r *routes) add(host string, services ...k8gbv1.ServiceRef) {
	host = delegation.Canonical(strings.TrimSpace(host))
	if host == "" {
		return
	}
	at := slices.IndexFunc(r.servers, func(server k8gbv1.Server) bool { return server.Host == host })
	if at < 0 {
		at = len(r.servers)
		r.servers = append(r.servers, k8gbv1.Server{Host: host})
	}
	for _, service := range services {
		if !slices.Contains(r.servers[at].Services, service) {
			r.servers[at].Services = append(r.servers[at].Services, service)
		}
	}
}

// routesOf takes the hosts of the annotation for an object that has none.
func routesOf(objects Objects, object metav1.Object, annotated []string) (r routes) {
	var hosts []string
	var services []k8gbv1.ServiceRef
	switch object := object.(type) {
	case *networkingv1.Ingress:
		return ingressRoutes(object)
	case *corev1.Service:
		services = []k8gbv1.ServiceRef{{Namespace: object.Namespace, Name: object.Name}}
		r.discover = func() ([]string, error) { return ServiceAddresses(object) }
	case *route:
		hosts = object.Spec.Hostnames
		services = object.services()
		r.discover = func() ([]string, error) { return object.addresses(objects) }
	case *virtualService:
		hosts = object.Spec.Hosts
		services = object.services()
		r.discover = func() ([]string, error) { return object.addresses(objects) }
	}
	if len(hosts) == 0 {
		hosts = annotated
	}
	for _, host := range hosts {
		r.add(host, services...)
	}
	return r
}

func ingressRoutes(ingress *networkingv1.Ingress) (r routes) {
	add := func(host string, backend *networkingv1.IngressBackend) {
		r.add(host)
		if backend != nil && backend.Service != nil {
			r.add(host, k8gbv1.ServiceRef{Namespace: ingress.Namespace, Name: backend.Service.Name})
		}
	}
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil {
			add(rule.Host, ingress.Spec.DefaultBackend)
			if ingress.Spec.DefaultBackend == nil && rule.Host != "" {
				r.withoutBackend = append(r.withoutBackend, rule.Host)
			}
			continue
		}
		for _, path := range rule.HTTP.Paths {
			add(rule.Host, &path.Backend)
		}
	}
	r.discover = func() ([]string, error) { return IngressAddresses(ingress) }
	return r
}

// IngressAddresses returns the addresses and host names of its load balancer, or why there are none.
func IngressAddresses(ingress *networkingv1.Ingress) ([]string, error) {
	var found []string
	for _, point := range ingress.Status.LoadBalancer.Ingress {
		found = append(found, cmp.Or(point.IP, point.Hostname))
	}
	return atLeastOne(found, "Ingress", ingress)
}

// ServiceAddresses does the same for a Service.
func ServiceAddresses(service *corev1.Service) ([]string, error) {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil, fmt.Errorf("the Service %s is not of the type LoadBalancer", service.Name)
	}
	var found []string
	for _, point := range service.Status.LoadBalancer.Ingress {
		found = append(found, cmp.Or(point.IP, point.Hostname))
	}
	return atLeastOne(found, "Service", service)
}

func atLeastOne(found []string, kind string, object metav1.Object) ([]string, error) {
	found = slices.DeleteFunc(found, func(text string) bool { return text == "" })
	if len(found) == 0 {
		return nil, fmt.Errorf("the %s %s has no address yet", kind, object.GetName())
	}
	return found, nil
}

// firstLabel returns a Key's Label that narrows a search for all of the labels.
func firstLabel(set map[string]string) (first string) {
	for label, value := range set {
		if pair := label + "=" + value; first == "" || pair < first {
			first = pair
		}
	}
	return first
}

func (r *routes) problems(source *k8gbv1.Source) []status.Outcome {
	var problem status.Outcome
	switch {
	case len(r.withoutBackend) > 0:
		problem = status.Waiting("RuleWithoutHTTP",
			"the rule for %s has no http, and the Ingress has no default backend: add either", humanize.List(r.withoutBackend))
	case len(r.servers) > 0:
		return nil
	case source != nil && source.Kind != Ingress.Kind:
		problem = status.Waiting("NoHosts",
			"the %s %s has no host: give one in the annotation %s", source.Kind, source.Name, k8gbv1.HostnameAnnotation)
	default:
		problem = status.Waiting("NoHosts", "no rule of the Ingress has a host")
	}
	return []status.Outcome{problem}
}
