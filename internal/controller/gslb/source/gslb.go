// Package source reads what the cluster says of a Gslb of any group: what it asks for, and the hosts, health and addresses
// in the objects that it refers to. It also reads ZoneDelegations and static DNSEndpoints.
//
// All of that is decided from [Objects], which is a [Cache] in a running berth and a [Snapshot] in a command.
package source

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// GslbKinds are the kinds that a [Gslb] stands for, newest first.
var GslbKinds = []schema.GroupKind{CurrentGslb, LegacyGslb, EarlyGslb}

// Gslb is a Gslb of any group, with its spec in the form of the current one.
type Gslb struct {
	client.Object

	Key  Key
	Spec k8gbv1.GslbSpec
	// Status points into the object.
	Status *k8gbv1.Serving

	ignored []status.Ignored
}

// GslbOf takes an object of one of GslbKinds.
func GslbOf(object client.Object) Gslb {
	g := Gslb{Object: object, Key: Key{Namespace: object.GetNamespace(), Name: object.GetName()}}
	switch object := object.(type) {
	case *k8gbv1.Gslb:
		g.Key.Kind = CurrentGslb
		g.Spec = object.Spec
		g.Status = &object.Status.Serving
	case *legacyv1.Gslb:
		g.Key.Kind = LegacyGslb
		g.Spec.Balancing = object.Spec
		g.Status = &object.Status.Serving
	case *ohmyglbv1.Gslb:
		g.Key.Kind = EarlyGslb
		g.Spec, g.ignored = convertEarly(object)
		g.Status = &object.Status.Serving
	}
	return g
}

// AllGslbs returns the Gslbs of every group, those of the newest first.
func AllGslbs(objects Objects) []Gslb {
	var all []Gslb
	for _, kind := range GslbKinds {
		for _, object := range All[client.Object](objects, Key{Kind: kind}) {
			all = append(all, GslbOf(object))
		}
	}
	return all
}

// DeepCopy returns one that may be edited.
func (g Gslb) DeepCopy() Gslb { return GslbOf(g.DeepCopyObject().(client.Object)) }

// Conditions edits those of the object.
func (g Gslb) Conditions() status.Conditions { return status.ConditionsOf(g, &g.Status.Conditions) }

// EmbedsIngress reports whether the Gslb has routes of its own, and refers to no other object.
func (g Gslb) EmbedsIngress() bool { return g.Spec.ResourceRef.Kind == "" }

// IngressSpec returns the embedded routes as an Ingress has them.
func (g Gslb) IngressSpec() networkingv1.IngressSpec {
	embedded := g.Spec.Ingress.DeepCopy()
	return networkingv1.IngressSpec{
		IngressClassName: embedded.IngressClassName,
		DefaultBackend:   embedded.Backend,
		TLS:              embedded.TLS,
		Rules:            embedded.Rules,
	}
}

// embeddedServices lists the Services of all embedded routes, also of those with no host.
func (g Gslb) embeddedServices() (services []k8gbv1.ServiceRef) {
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			services = append(services, k8gbv1.ServiceRef{Namespace: g.GetNamespace(), Name: backend.Service.Name})
		}
	}
	add(g.Spec.Ingress.Backend)
	for _, rule := range g.Spec.Ingress.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return services
}

// IsMigrating reports whether a Gslb of the legacy group was asked to move to the current one.
func (g Gslb) IsMigrating() bool {
	return g.Key.Kind == LegacyGslb && g.GetLabels()[k8gbv1.MigrationRequestedLabel] == "true"
}

// IsMigrated reports whether it has moved, and so does nothing any more.
func (g Gslb) IsMigrated() bool {
	return g.Key.Kind == LegacyGslb && g.GetLabels()[k8gbv1.MigratedLabel] == "true"
}

// IsActive reports whether its hosts are to be served.
func (g Gslb) IsActive() bool { return !g.IsMigrated() && g.GetDeletionTimestamp() == nil }
