// Package resources builds and writes the two objects that a Gslb owns, both under its name: the Ingress for
// its embedded routes, and a DNSEndpoint that mirrors its answers.
package resources

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// EnsureIngress creates or updates the Ingress of a Gslb that embeds one, and returns it as it is stored.
func EnsureIngress(ctx context.Context, c client.Client, g source.Gslb) (*networkingv1.Ingress, error) {
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}}
	if err := kube.EnsureOwned(ctx, c, g.Object, ingress, func() { updateIngress(ingress, g) }); err != nil {
		return nil, err
	}
	return ingress, nil
}

func updateIngress(ingress *networkingv1.Ingress, g source.Gslb) {
	objectmeta.MergeLabels(ingress, map[string]string{"app.k8gb.io/managed-by": "gslb"})
	objectmeta.InheritAnnotations(ingress, g, func(string) bool { return true })
	spec := g.IngressSpec()
	if spec.IngressClassName == nil {
		// Admission gives an Ingress with no class the default one, which has to stay.
		spec.IngressClassName = ingress.Spec.IngressClassName
	}
	ingress.Spec = spec
}

// IngressRef returns a Gslb's reference to an Ingress of its namespace.
func IngressRef(name string) k8gbv1.ResourceRef {
	return k8gbv1.ResourceRef{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: source.Ingress.Kind, Name: name}
}
