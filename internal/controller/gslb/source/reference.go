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
	"berth.dev/berth/internal/runtime/status"
)

// kindNamed finds a kind that resourceRef may name. No two of them share a name.
func kindNamed(name string) (schema.GroupKind, bool) {
	for kind := range optionalKinds {
		if kind.Kind == name && name != gatewayKind.Kind {
			return kind, true
		}
	}
	kind, found := map[string]schema.GroupKind{Ingress.Kind: Ingress, Service.Kind: Service}[name]
	return kind, found
}

// embeddedIngress returns the Ingress that was made from the Gslb, which is the last good one, or else the spec.
func embeddedIngress(objects Objects, g Gslb) *networkingv1.Ingress {
	ingress := One[*networkingv1.Ingress](objects, Key{Kind: Ingress, Namespace: g.GetNamespace(), Name: g.GetName()})
	// On the way to today's group, the Ingress loses its owner.
	if ingress != nil && (metav1.IsControlledBy(ingress, g) || (g.IsMigrating() && metav1.GetControllerOf(ingress) == nil)) {
		return ingress
	}
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}, Spec: g.IngressSpec()}
}

// referenced returns the one object that resourceRef picks, or else the problem.
func referenced(objects Objects, g Gslb) (metav1.Object, status.Outcome, error) {
	ref := g.Spec.ResourceRef
	kind, known := kindNamed(ref.Kind)
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if !known || err != nil || (ref.APIVersion != "" && version.Group != kind.Group) {
		return nil, status.Stalled("InvalidReference", "berth reads no %s of %s: check resourceRef's apiVersion and kind", ref.Kind, ref.APIVersion), nil
	}
	key, selector := Key{Kind: kind, Namespace: cmp.Or(ref.Namespace, g.GetNamespace()), Name: ref.Name}, labels.Everything()
	if ref.Name == "" {
		key = Key{Kind: kind, Namespace: g.GetNamespace(), Label: firstLabel(ref.MatchLabels)}
		selector, err = metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: ref.MatchLabels, MatchExpressions: ref.MatchExpressions})
		if err != nil {
			return nil, status.Stalled("InvalidReference", "resourceRef: %v", err), nil
		}
	}
	candidates, err := objects.Read(key)
	if errors.Is(err, ErrLoading) {
		return nil, status.Outcome{}, err
	} else if err != nil {
		return nil, status.Waiting("KindNotServed", "%v", err), nil
	}
	var match metav1.Object
	var names []string
	for _, candidate := range candidates {
		if selector.Matches(labels.Set(candidate.GetLabels())) {
			match, names = candidate, append(names, candidate.GetName())
		}
	}
	slices.Sort(names)
	switch {
	case len(names) == 1:
		return match, status.Outcome{}, nil
	case len(names) > 1:
		return nil, status.Waiting("ReferenceAmbiguous", "resourceRef must match one %s, and matches %s", ref.Kind, humanize.List(names)), nil
	case ref.Name == "":
		return nil, status.Waiting("ReferenceNotFound", "no %s matches %s", ref.Kind, selector), nil
	}
	return nil, status.Waiting("ReferenceNotFound", "the %s %s does not exist", ref.Kind, humanize.Name(key.Namespace, key.Name)), nil
}

// lastUsed returns the object that status names, if that still exists.
func lastUsed(objects Objects, source *k8gbv1.Source) (metav1.Object, error) {
	if source == nil {
		return nil, nil
	}
	kind, known := kindNamed(source.Kind)
	if !known {
		return nil, nil
	}
	found, err := objects.Read(Key{Kind: kind, Namespace: source.Namespace, Name: source.Name})
	if errors.Is(err, ErrLoading) {
		return nil, err
	} else if len(found) == 0 {
		return nil, nil
	}
	return found[0], nil
}
