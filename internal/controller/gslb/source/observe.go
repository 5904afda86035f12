package source

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// Observation is what the cluster says of one Gslb.
type Observation struct {
	Settings

	// Source has the routes, in the resource version SourceVersion. It is nil if there is no such object.
	Source        *k8gbv1.Source
	SourceVersion string
	Hosts         []Host
	// ByService has the health of each embedded route's Service, which only the first API reports.
	ByService map[string]k8gbv1.Health
	// Exposed holds this site's addresses, and names that stand for them. AddressFault says why it is empty.
	Exposed      []string
	AddressError string
	Problems     []status.Outcome
}

// Host is one host with the health of its Services.
type Host struct {
	k8gbv1.Server

	Health k8gbv1.Health
	// Message says why the host is not healthy.
	Message string
}

// Observe fails only with ErrLoading. The site's addresses, if there are any, replace those of load balancers.
func Observe(objects Objects, g Gslb, siteAddresses []netip.Addr) (*Observation, error) {
	o := &Observation{}
	o.Settings, o.Problems = settingsOf(g)
	if g.Key.Kind == EarlyGslb {
		o.ByService = map[string]k8gbv1.Health{}
		for _, service := range g.embeddedServices() {
			o.ByService[service.Name] = serviceHealth(objects, service)
		}
	}
	object, err := o.findSource(objects, g)
	if err != nil {
		return nil, err
	}
	if object == nil {
		// The hosts stay, so that they are still answered with the addresses of other sites.
		for _, server := range g.Status.Servers {
			o.Hosts = append(o.Hosts, Host{Server: k8gbv1.Server{Host: server.Host}, Health: k8gbv1.NotFound, Message: "its routes are gone"})
		}
		return o, nil
	}
	found := routesOf(objects, object, SplitList(g.GetAnnotations()[k8gbv1.HostnameAnnotation]))
	o.Problems = append(o.Problems, found.problems(o.Source)...)
	for _, server := range found.servers {
		o.Hosts = append(o.Hosts, hostHealth(objects, server, g.Spec.ServiceHealthPolicy))
	}
	switch {
	case o.hasExposed && len(o.exposed) == 0:
		o.AddressError = "the annotation that gives the addresses cannot be read"
	case o.hasExposed:
		o.Exposed = o.exposed
	case len(siteAddresses) > 0:
		o.Exposed = Strings(siteAddresses)
	default:
		o.Exposed, err = found.discover()
		if errors.Is(err, ErrLoading) {
			return nil, err
		} else if err != nil {
			o.AddressError = fmt.Sprintf("%v; the annotation %s can give the addresses", err, k8gbv1.ExposedIPsAnnotation)
		}
	}
	return o, nil
}

func (o *Observation) findSource(objects Objects, g Gslb) (object metav1.Object, err error) {
	kind := g.Spec.ResourceRef.Kind
	var problem status.Outcome
	if g.EmbedsIngress() {
		object, kind = embeddedIngress(objects, g), Ingress.Kind
	} else if object, problem, err = referenced(objects, g); err != nil {
		return nil, err
	}
	if object == nil {
		object, err = lastUsed(objects, g.Status.Source)
		if object != nil {
			kind = g.Status.Source.Kind
			problem.Message += fmt.Sprintf("; the %s %s stays in use", kind, object.GetName())
		}
		o.Problems = append(o.Problems, problem)
	}
	if object != nil && object.GetResourceVersion() != "" {
		o.Source, o.SourceVersion = &k8gbv1.Source{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}, object.GetResourceVersion()
	}
	return object, err
}

func hostHealth(objects Objects, server k8gbv1.Server, policy k8gbv1.HealthPolicy) Host {
	var states []k8gbv1.Health
	var faults []string
	for _, service := range server.Services {
		state := serviceHealth(objects, service)
		states = append(states, state)
		if state == k8gbv1.NotFound {
			faults = append(faults, "Service "+service.Name+" does not exist")
		} else if state == k8gbv1.Unhealthy {
			faults = append(faults, "Service "+service.Name+" has no ready endpoint")
		}
	}
	decisive := []k8gbv1.Health{k8gbv1.Healthy, k8gbv1.Unhealthy, k8gbv1.NotFound}
	if policy == k8gbv1.AllServices {
		slices.Reverse(decisive)
	}
	for _, state := range decisive {
		if slices.Contains(states, state) && state == k8gbv1.Healthy {
			return Host{Server: server, Health: state}
		} else if slices.Contains(states, state) {
			return Host{Server: server, Health: state, Message: strings.Join(faults, ", ")}
		}
	}
	return Host{Server: server, Health: k8gbv1.NotFound, Message: "no route leads to a Service"}
}

// serviceHealth goes by a Service's endpoints, whatever their ports.
func serviceHealth(objects Objects, service k8gbv1.ServiceRef) k8gbv1.Health {
	if service.Name == "" || One[*corev1.Service](objects, Key{Kind: Service, Namespace: service.Namespace, Name: service.Name}) == nil {
		return k8gbv1.NotFound
	}
	if slices.ContainsFunc(All[*discoveryv1.EndpointSlice](objects, Key{Kind: EndpointSlice, Namespace: service.Namespace, Name: service.Name}), kube.HasReadyEndpoint) {
		return k8gbv1.Healthy
	}
	return k8gbv1.Unhealthy
}
