package source

import (
	"cmp"
	"errors"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/reconcile"
)

// kindNamed finds a kind that resourceRef may name. No two of those share a name.
func kindNamed(name string) (kind schema.GroupKind, isKnown bool) {
	switch name {
	case Ingress.Kind:
		return Ingress, true
	case Service.Kind:
		return Service, true
	case gatewayKind.Kind, referenceGrantKind.Kind:
		// These are read only on behalf of routes.
		return schema.GroupKind{}, false
	}
	for kind := range optionalKinds {
		if kind.Kind == name {
			return kind, true
		}
	}
	return schema.GroupKind{}, false
}

// embeddedIngress returns the stored Ingress of the Gslb, which has its last valid routes. If there is none, it makes one from the spec.
func embeddedIngress(objects Objects, g Gslb) *networkingv1.Ingress {
	ingress := One[*networkingv1.Ingress](objects, Key{Kind: Ingress, Namespace: g.GetNamespace(), Name: g.GetName()})
	// During a migration, the Ingress loses its owner.
	if ingress != nil && (metav1.IsControlledBy(ingress, g) || (g.IsMigrating() && metav1.GetControllerOf(ingress) == nil)) {
		return ingress
	}
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}, Spec: g.IngressSpec()}
}

// referenced returns the one object that resourceRef picks. Its error is ErrLoading, a wait or a stall.
func referenced(objects Objects, g Gslb) (metav1.Object, error) {
	ref := g.Spec.ResourceRef
	key, selector, err := parseReference(ref, g.GetNamespace())
	if err != nil {
		return nil, err
	}
	candidates, err := objects.Read(key)
	if errors.Is(err, ErrLoading) {
		return nil, err
	}
	if err != nil {
		return nil, reconcile.Waiting("KindNotServed", "%v", err)
	}
	if !mayReadSource(g, key, candidates) {
		return nil, errNotAllowed(ref.Kind, key.Namespace, key.Name, g.GetNamespace())
	}
	var match metav1.Object
	var names []string
	for _, candidate := range candidates {
		if selector.Matches(labels.Set(candidate.GetLabels())) {
			match = candidate
			names = append(names, candidate.GetName())
		}
	}
	slices.Sort(names)
	switch {
	case len(names) == 1:
		return match, nil
	case len(names) > 1:
		return nil, reconcile.Waiting("ReferenceAmbiguous", "resourceRef must match one %s, and matches %s", ref.Kind, humanize.List(names))
	case ref.Name == "":
		return nil, reconcile.Waiting("ReferenceNotFound", "no %s matches %s", ref.Kind, selector)
	default:
		return nil, reconcile.Waiting("ReferenceNotFound", "the %s %s does not exist", ref.Kind, humanize.Name(key.Namespace, key.Name))
	}
}

// parseReference returns the key that finds the candidates, and the selector that they must match.
func parseReference(ref k8gbv1.ResourceRef, namespace string) (Key, labels.Selector, error) {
	kind, isKnown := kindNamed(ref.Kind)
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if !isKnown || err != nil || (ref.APIVersion != "" && version.Group != kind.Group) {
		return Key{}, nil, reconcile.Stalled("InvalidReference",
			"berth reads no %s of %s: check resourceRef's apiVersion and kind", ref.Kind, ref.APIVersion)
	}
	if ref.Name != "" {
		return Key{Kind: kind, Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}, labels.Everything(), nil
	}
	labelSelector := &metav1.LabelSelector{MatchLabels: ref.MatchLabels, MatchExpressions: ref.MatchExpressions}
	selector, err := metav1.LabelSelectorAsSelector(labelSelector)
	if err != nil {
		return Key{}, nil, reconcile.Stalled("InvalidReference", "resourceRef: %v", err)
	}
	return Key{Kind: kind, Namespace: namespace, Label: firstLabel(ref.MatchLabels)}, selector, nil
}

// lastUsed returns the object that the status names, or nil if that does not exist. It fails only with ErrLoading.
func lastUsed(objects Objects, g Gslb) (metav1.Object, error) {
	source := g.Status.Source
	if source == nil {
		return nil, nil
	}
	kind, known := kindNamed(source.Kind)
	if !known {
		return nil, nil
	}
	key := Key{Kind: kind, Namespace: source.Namespace, Name: source.Name}
	found, err := objects.Read(key)
	if errors.Is(err, ErrLoading) {
		return nil, err
	}
	if len(found) == 0 || !mayReadSource(g, key, found) {
		return nil, nil
	}
	return found[0], nil
}
