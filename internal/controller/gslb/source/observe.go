package source

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// Observation is what the cluster says of one Gslb.
type Observation struct {
	Settings

	// Source names the object that has the routes, and SourceVersion is its resource version. It is nil if there is none.
	Source        *k8gbv1.Source
	SourceVersion string
	// AccessGranted is the value for the status.
	AccessGranted bool
	Hosts         []Host
	// ByService has the health of each embedded route's Service, which only the first API reports.
	ByService map[string]k8gbv1.Health
	// Exposed holds this site's addresses, and names that stand for them. AddressError says why it is empty.
	Exposed      []string
	AddressError string
	// Problems says what is wrong with the spec, the annotations or the routes.
	Problems []status.Outcome
}

// Observe fails only with ErrLoading. The site's addresses, if there are any, replace those of load balancers.
func Observe(objects Objects, g Gslb, siteAddresses []netip.Addr) (*Observation, error) {
	o, err := observe(objects, g, siteAddresses)
	if err != nil {
		return nil, err
	}
	o.AccessGranted = g.Status.AccessGranted || (o.readsOtherNamespaces(g) && o.isAllGranted(objects, g))
	return o, nil
}

func observe(objects Objects, g Gslb, siteAddresses []netip.Addr) (*Observation, error) {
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
		if err := o.addHost(objects, g, server); err != nil {
			return nil, err
		}
	}
	if err := o.findAddresses(found, siteAddresses); err != nil {
		return nil, err
	}
	return o, nil
}

// addHost leaves out the Services that the Gslb may not read, so that its status does not show them in use. It fails only with ErrLoading.
func (o *Observation) addHost(objects Objects, g Gslb, server k8gbv1.Server) error {
	access := serviceAccess{objects: objects, gslb: g, source: *cmp.Or(o.Source, &k8gbv1.Source{})}
	readable := k8gbv1.Server{Host: server.Host}
	var refusal status.Outcome
	for _, service := range server.Services {
		switch err := access.check(service); {
		case errors.Is(err, ErrLoading):
			return err
		case err != nil:
			refusal = reconcile.OutcomeOf(err)
		default:
			readable.Services = append(readable.Services, service)
		}
	}
	host := hostHealth(objects, readable, g.Spec.ServiceHealthPolicy)
	if refusal.Reason != "" {
		if !slices.Contains(o.Problems, refusal) {
			o.Problems = append(o.Problems, refusal)
		}
		if len(readable.Services) == 0 || g.Spec.ServiceHealthPolicy == k8gbv1.AllServices {
			host.Health, host.Message = k8gbv1.NotFound, refusal.Message
		}
	}
	o.Hosts = append(o.Hosts, host)
	return nil
}

// findAddresses prefers the annotations, then the site's settings, and then the load balancer. It fails only with ErrLoading.
func (o *Observation) findAddresses(found routes, siteAddresses []netip.Addr) error {
	switch {
	case o.hasExposed && len(o.exposed) == 0:
		o.AddressError = "the annotation that gives the addresses cannot be read"
	case o.hasExposed:
		o.Exposed = o.exposed
	case len(siteAddresses) > 0:
		o.Exposed = Strings(siteAddresses)
	default:
		exposed, err := found.discover()
		if errors.Is(err, ErrLoading) {
			return err
		}
		o.Exposed = exposed
		if err != nil {
			o.AddressError = fmt.Sprintf("%v; the annotation %s can give the addresses", err, k8gbv1.ExposedIPsAnnotation)
		}
	}
	return nil
}

// findSource returns the object that has the Gslb's routes, or nil if there is none. It fails only with ErrLoading.
func (o *Observation) findSource(objects Objects, g Gslb) (metav1.Object, error) {
	if g.EmbedsIngress() {
		ingress := embeddedIngress(objects, g)
		o.setSource(Ingress.Kind, ingress)
		return ingress, nil
	}
	object, err := referenced(objects, g)
	if errors.Is(err, ErrLoading) {
		return nil, err
	}
	if err == nil {
		o.setSource(g.Spec.ResourceRef.Kind, object)
		return object, nil
	}

	// A bad edit of the reference must not take the hosts away.
	problem := reconcile.OutcomeOf(err)
	object, err = lastUsed(objects, g)
	if err != nil {
		return nil, err
	}
	if object != nil {
		o.setSource(g.Status.Source.Kind, object)
		problem.Message += fmt.Sprintf("; the %s %s stays in use", g.Status.Source.Kind, object.GetName())
	}
	o.Problems = append(o.Problems, problem)
	return object, nil
}

// setSource leaves out an embedded Ingress that has not been stored yet.
func (o *Observation) setSource(kind string, object metav1.Object) {
	if object.GetResourceVersion() != "" {
		o.Source = &k8gbv1.Source{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		o.SourceVersion = object.GetResourceVersion()
	}
}
