package source

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/reconcile"
)

const reasonNotAllowed = "NamespaceNotAllowed"

// mayRead takes nil for an object that does not exist. With no annotation, one that an earlier release has put in use
// stays readable, so that an upgrade takes no host away.
func mayRead(object metav1.Object, g Gslb, isInUse bool) bool {
	isInUse = isInUse && !g.Status.AccessGranted
	if object == nil {
		return isInUse
	}
	_, hasAnnotation := object.GetAnnotations()[api.AllowedNamespacesAnnotation]
	return api.AllowsNamespace(object, g.GetNamespace()) || (isInUse && !hasAnnotation)
}

// errNotAllowed is the same whether or not the object exists.
func errNotAllowed(kind, namespace, name, reader string) error {
	return reconcile.Waiting(reasonNotAllowed, "the %s %s is in another namespace: it needs %s in its annotation %s",
		kind, humanize.Name(namespace, name), reader, api.AllowedNamespacesAnnotation)
}

// mayReadSource is mayRead for the object that has a Gslb's routes.
func mayReadSource(g Gslb, key Key, found []metav1.Object) bool {
	var object metav1.Object
	if len(found) > 0 {
		object = found[0]
	}
	isInUse := g.Status.Source != nil && *g.Status.Source == k8gbv1.Source{Kind: key.Kind.Kind, Namespace: key.Namespace, Name: key.Name}
	return key.Namespace == g.GetNamespace() || mayRead(object, g, isInUse)
}

func (o *Observation) readsOtherNamespaces(g Gslb) bool {
	isOther := func(ref k8gbv1.ServiceRef) bool { return ref.Namespace != g.GetNamespace() }
	hasOther := func(host Host) bool { return slices.ContainsFunc(host.Services, isOther) }
	return (o.Source != nil && o.Source.Namespace != g.GetNamespace()) || slices.ContainsFunc(o.Hosts, hasOther)
}

// isAllGranted reports whether the Gslb reads just as much without what an earlier release has put in use.
func (o *Observation) isAllGranted(objects Objects, g Gslb) bool {
	strict := g.DeepCopy()
	strict.Status.AccessGranted = true
	without, err := observe(objects, strict, nil)
	isSame := func(a, b Host) bool { return slices.Equal(a.Services, b.Services) }
	return err == nil && ptr.Equal(without.Source, o.Source) && slices.EqualFunc(without.Hosts, o.Hosts, isSame)
}

// serviceAccess says which Services the routes of one object may lead a Gslb to.
type serviceAccess struct {
	objects Objects
	gslb    Gslb
	// source has the routes. Whoever has let the Gslb read that has also let it read the Services beside it.
	source k8gbv1.Source
}

// check fails with ErrLoading, or with a wait.
func (a serviceAccess) check(ref k8gbv1.ServiceRef) error {
	if ref.Namespace == a.gslb.GetNamespace() || ref.Namespace == a.source.Namespace {
		return nil
	}
	var service metav1.Object
	if found := One[*corev1.Service](a.objects, Key{Kind: Service, Namespace: ref.Namespace, Name: ref.Name}); found != nil && ref.Name != "" {
		service = found
	}
	isInUse := slices.ContainsFunc(a.gslb.Status.Servers, func(server k8gbv1.Server) bool { return slices.Contains(server.Services, ref) })
	if mayRead(service, a.gslb, isInUse) {
		return nil
	}
	if kind, _ := kindNamed(a.source.Kind); kind.Group == gatewayv1.GroupName {
		grants, err := a.objects.Read(Key{Kind: referenceGrantKind, Namespace: ref.Namespace})
		if errors.Is(err, ErrLoading) {
			return err
		}
		if slices.ContainsFunc(grants, func(grant metav1.Object) bool { return grant.(*referenceGrant).allows(a.source, ref.Name) }) {
			return nil
		}
	}
	return errNotAllowed(Service.Kind, ref.Namespace, ref.Name, a.gslb.GetNamespace())
}

// referenceGrant is how the Gateway API lets a route of another namespace lead to a Service.
type referenceGrant struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		From []struct {
			Group     string `json:"group"`
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
		} `json:"from"`
		To []struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"to"`
	} `json:"spec"`
}

func (g *referenceGrant) allows(route k8gbv1.Source, service string) bool {
	hasRoute, hasService := false, false
	for _, from := range g.Spec.From {
		hasRoute = hasRoute || (from.Group == gatewayv1.GroupName && from.Kind == route.Kind && from.Namespace == route.Namespace)
	}
	for _, to := range g.Spec.To {
		hasService = hasService || (to.Group == "" && to.Kind == Service.Kind && (to.Name == "" || to.Name == service))
	}
	return hasRoute && hasService
}
