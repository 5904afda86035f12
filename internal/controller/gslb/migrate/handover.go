package migrate

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
)

// handOver takes a legacy Gslb off the owners of its objects. The successor, which may be nil, gets those that it would make itself.
func (m *Migrator) handOver(ctx context.Context, g source.Gslb, successor *k8gbv1.Gslb) error {
	var ingressOwner *k8gbv1.Gslb
	if successor != nil && source.GslbOf(successor).EmbedsIngress() {
		ingressOwner = successor
	}
	if err := m.replaceOwner(ctx, &networkingv1.Ingress{}, g, ingressOwner); err != nil {
		return err
	}
	if successor == nil {
		// The DNSEndpoint only mirrors answers, and goes with the legacy Gslb.
		return nil
	}
	return m.replaceOwner(ctx, &externaldnsv1.DNSEndpoint{}, g, successor)
}

// replaceOwner reads the child with the Gslb's name. If the Gslb controls it, it goes to the new owner, or to none if that is nil.
func (m *Migrator) replaceOwner(ctx context.Context, child client.Object, g source.Gslb, newOwner *k8gbv1.Gslb) error {
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(g), child); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !metav1.IsControlledBy(child, g) {
		return nil
	}
	return kube.Patch(ctx, m.Client, child, func() {
		owners := slices.DeleteFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == g.GetUID() })
		if newOwner != nil {
			owners = append(owners, *metav1.NewControllerRef(newOwner, k8gbv1.GroupVersion.WithKind(source.CurrentGslb.Kind)))
		}
		child.SetOwnerReferences(owners)
	})
}
