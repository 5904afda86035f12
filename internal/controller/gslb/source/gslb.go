// Package source reads what a Gslb of any group asks for, and finds its hosts, their
// health and this site's addresses in the objects that it refers to.
package source

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// GslbKinds are the three that one model stands for, newest first.
var GslbKinds = []schema.GroupKind{TodaysGslb, LegacyGslb, EarlyGslb}

// Gslb is one of any group, in today's form.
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
		g.Key.Kind, g.Spec, g.Status = TodaysGslb, object.Spec, &object.Status.Serving
	case *legacyv1.Gslb:
		g.Key.Kind, g.Spec.Balancing, g.Status = LegacyGslb, object.Spec, &object.Status.Serving
	case *ohmyglbv1.Gslb:
		g.Key.Kind, g.Status = EarlyGslb, &object.Status.Serving
		g.Spec, g.ignored = convertEarly(object)
	}
	return g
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
	return networkingv1.IngressSpec{IngressClassName: embedded.IngressClassName, DefaultBackend: embedded.Backend, TLS: embedded.TLS, Rules: embedded.Rules}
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

// IsMigrating reports whether a Gslb of the former group was asked to move to today's.
func (g Gslb) IsMigrating() bool {
	return g.Key.Kind == LegacyGslb && g.GetLabels()[k8gbv1.MigrationRequestedLabel] == "true"
}

// IsMigrated reports whether it has moved, and so does nothing any more.
func (g Gslb) IsMigrated() bool {
	return g.Key.Kind == LegacyGslb && g.GetLabels()[k8gbv1.MigratedLabel] == "true"
}

// Ignored names what is set and has no effect.
func (g Gslb) Ignored() []status.Ignored {
	strategy, ref := g.Spec.Strategy, g.Spec.ResourceRef
	var unused, notFailover, shadowed []string
	note := func(fields *[]string, isSet bool, field string) {
		if isSet {
			*fields = append(*fields, field)
		}
	}
	note(&unused, strategy.SplitBrainThresholdSeconds != 0, "spec.strategy.splitBrainThresholdSeconds")
	note(&unused, ref.UID != "", "spec.resourceRef.uid")
	note(&unused, ref.ResourceVersion != "", "spec.resourceRef.resourceVersion")
	note(&unused, ref.FieldPath != "", "spec.resourceRef.fieldPath")
	if strategy.Type != k8gbv1.Failover {
		note(&notFailover, strategy.PrimaryGeoTag != "", "spec.strategy.primaryGeoTag")
		for _, key := range []string{k8gbv1.SecondariesAnnotation, k8gbv1.FailbackDelayAnnotation} {
			note(&notFailover, g.GetAnnotations()[key] != "", key)
		}
	}
	note(&shadowed, !g.EmbedsIngress() && (len(g.Spec.Ingress.Rules) > 0 || g.Spec.Ingress.Backend != nil), "spec.ingress")
	note(&shadowed, ref.Name != "" && len(ref.MatchLabels)+len(ref.MatchExpressions) > 0, "the labels of spec.resourceRef")
	note(&shadowed, ref.Name == "" && ref.Namespace != "" && ref.Namespace != g.GetNamespace(), "spec.resourceRef.namespace")
	return slices.Concat(g.ignored, []status.Ignored{
		{Fields: unused, Why: "k8gb ignores this too"},
		{Fields: notFailover, Why: "only the strategy failover reads this"},
		{Fields: shadowed, Why: "resourceRef comes before ingress, a name before labels, and labels match only in the Gslb's namespace"},
	})
}
