package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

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
		at, r.servers = len(r.servers), append(r.servers, k8gbv1.Server{Host: host})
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
		hosts, services = object.Spec.Hostnames, object.services()
		r.discover = func() ([]string, error) { return object.addresses(objects) }
	case *virtualService:
		hosts, services = object.Spec.Hosts, object.services()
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
func IngressAddresses(ingress *networkingv1.Ingress) (found []string, _ error) {
	for _, point := range ingress.Status.LoadBalancer.Ingress {
		found = append(found, cmp.Or(point.IP, point.Hostname))
	}
	return atLeastOne(found, "Ingress", ingress)
}

// ServiceAddresses does the same for a Service.
func ServiceAddresses(service *corev1.Service) (found []string, _ error) {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil, fmt.Errorf("the Service %s is not of the type LoadBalancer", service.Name)
	}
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

func (r *route) services() (services []k8gbv1.ServiceRef) {
	for _, rule := range r.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			if ptr.Deref(backend.Group, "") == "" && ptr.Deref(backend.Kind, "Service") == "Service" {
				services = append(services, k8gbv1.ServiceRef{Namespace: r.namespaceOf(backend.Namespace), Name: string(backend.Name)})
			}
		}
	}
	return services
}

func (r *route) namespaceOf(given *gatewayv1.Namespace) string {
	return cmp.Or(string(ptr.Deref(given, "")), r.Namespace)
}

func (r *route) addresses(objects Objects) (found []string, _ error) {
	var parents []Key
	for _, parent := range r.Spec.ParentRefs {
		key := Key{Kind: gatewayKind, Namespace: r.namespaceOf(parent.Namespace), Name: string(parent.Name)}
		if ptr.Deref(parent.Group, gatewayv1.GroupName) == gatewayv1.GroupName && ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			parents = append(parents, key)
		}
	}
	parent, err := singleGateway(objects, r.Name, parents)
	if err != nil {
		return nil, err
	}
	for _, address := range parent.(*gateway).Status.Addresses {
		if kind := ptr.Deref(address.Type, gatewayv1.IPAddressType); kind == gatewayv1.IPAddressType || kind == gatewayv1.HostnameAddressType {
			found = append(found, address.Value)
		}
	}
	return atLeastOne(found, "Gateway", parent)
}

// singleGateway refuses to guess among several, of which one is often private.
func singleGateway(objects Objects, route string, keys []Key) (metav1.Object, error) {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(key Key) bool { return key != keys[0] }) {
		return nil, fmt.Errorf("%s does not have exactly one Gateway", route)
	}
	found, err := objects.Read(keys[0])
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the Gateway %s does not exist", humanize.Name(keys[0].Namespace, keys[0].Name))
	}
	return found[0], nil
}

// istioName reads NAME, NAMESPACE/NAME, and NAME.NAMESPACE with or without the cluster's domain.
func (v *virtualService) istioName(text string) (namespace, name string) {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return cmp.Or(strings.TrimPrefix(namespace, "."), v.Namespace), name
	}
	parts := strings.Split(text, ".")
	if len(parts) == 2 || (len(parts) > 2 && parts[2] == "svc") {
		return parts[1], parts[0]
	}
	return v.Namespace, text
}

func (v *virtualService) services() (services []k8gbv1.ServiceRef) {
	for _, rule := range slices.Concat(v.Spec.HTTP, v.Spec.TLS, v.Spec.TCP) {
		for _, target := range rule.Route {
			namespace, name := v.istioName(target.Destination.Host)
			services = append(services, k8gbv1.ServiceRef{Namespace: namespace, Name: name})
		}
	}
	return services
}

func (v *virtualService) addresses(objects Objects) ([]string, error) {
	var parents []Key
	for _, text := range v.Spec.Gateways {
		if namespace, name := v.istioName(text); text != "mesh" {
			parents = append(parents, Key{Kind: istioGatewayKind, Namespace: namespace, Name: name})
		}
	}
	parent, err := singleGateway(objects, v.Name, parents)
	if err != nil {
		return nil, err
	}
	selector := parent.(*istioGateway).Spec.Selector
	services := slices.DeleteFunc(All[*corev1.Service](objects, Key{Kind: Service, Label: firstLabel(selector)}), func(s *corev1.Service) bool {
		return s.Spec.Type != corev1.ServiceTypeLoadBalancer || !labels.SelectorFromSet(selector).Matches(labels.Set(s.Labels))
	})
	if len(services) != 1 {
		return nil, fmt.Errorf("the selector of the Gateway %s matches %s, and must match one", parent.GetName(), humanize.Count(len(services), "LoadBalancer Service"))
	}
	return ServiceAddresses(services[0])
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
	switch {
	case len(r.withoutBackend) > 0:
		return []status.Outcome{status.Waiting("RuleWithoutHTTP", "the rule for %s has no http, and the Ingress has no default backend: add either", humanize.List(r.withoutBackend))}
	case len(r.servers) == 0 && source != nil && source.Kind != Ingress.Kind:
		return []status.Outcome{status.Waiting("NoHosts", "the %s %s has no host: give one in the annotation %s", source.Kind, source.Name, k8gbv1.HostnameAnnotation)}
	case len(r.servers) == 0:
		return []status.Outcome{status.Waiting("NoHosts", "no rule of the Ingress has a host")}
	}
	return nil
}
