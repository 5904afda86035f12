package gslb

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// isK8gbFinalizer knows those that releases of k8gb have put on Gslbs, and that nothing else would now remove.
func isK8gbFinalizer(name string) bool {
	return name == "k8gb.absa.oss/finalizer" || name == "finalizer.k8gb.absa.oss" || name == zoneFinalizer
}

func (w *writer) syncGslb(ctx context.Context, result *engine.Result) error {
	g := result.DeepCopy()
	if err := kube.Patch(ctx, w.client, g.Object, func() { g.SetFinalizers(slices.DeleteFunc(g.GetFinalizers(), isK8gbFinalizer)) }); err != nil {
		return err
	}
	if g.Key.Kind == source.LegacyGslb {
		if handled, err := w.migrate(ctx, g); handled || err != nil {
			return err
		}
	}
	if g.GetDeletionTimestamp() != nil {
		return nil
	}
	var problems []status.Outcome
	var failure error
	note := func(kind string, err error) {
		switch {
		case errors.Is(err, kube.ErrNotOwned):
			problems = append(problems, status.Waiting(kind+"NotOwned", "%s %s belongs to something else: delete it, or rename the Gslb", kind, g.GetName()))
		case apierrors.IsInvalid(err):
			problems = append(problems, status.Stalled("Invalid"+kind, "%v", err))
		case err != nil:
			problems, failure = append(problems, status.Retrying(err)), err
		}
	}
	if g.EmbedsIngress() {
		ingress, err := w.ensureIngress(ctx, g)
		if err == nil && ingress.ResourceVersion != result.SourceVersion {
			// The engine has yet to read this Ingress, and will say when it has.
			return nil
		}
		note("Ingress", err)
	}
	if result.Initializing || kube.IsStale(failure) {
		return failure
	}
	note("DNSEndpoint", w.ensureMirror(ctx, g, result))
	if kube.IsStale(failure) {
		return failure
	}
	err := kube.UpdateStatus(ctx, w.client, g.Object, func() { w.fillStatus(g, result, problems) })
	if failure != nil {
		return failure
	}
	return err
}

func (w *writer) ensureIngress(ctx context.Context, g source.Gslb) (*networkingv1.Ingress, error) {
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}}
	return ingress, kube.EnsureOwned(ctx, w.client, g.Object, ingress, func() {
		objectmeta.MergeLabels(ingress, map[string]string{"app.k8gb.io/managed-by": "gslb"})
		objectmeta.InheritAnnotations(ingress, g, func(string) bool { return true })
		// Admission gives an Ingress with no class the default one.
		class := ingress.Spec.IngressClassName
		ingress.Spec = g.IngressSpec()
		if ingress.Spec.IngressClassName == nil {
			ingress.Spec.IngressClassName = class
		}
	})
}

// ensureMirror writes the answers as k8gb does, for the tools that read them there.
func (w *writer) ensureMirror(ctx context.Context, g source.Gslb, result *engine.Result) error {
	mirror := &externaldnsv1.DNSEndpoint{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}}
	return kube.EnsureOwned(ctx, w.client, g.Object, mirror, func() {
		marks := dnsTypeLabels(k8gbv1.DNSTypeLocal)
		objectmeta.MergeLabels(mirror, marks)
		marks[source.MirrorAnnotation] = "true"
		for key, value := range marks {
			metav1.SetMetaDataAnnotation(&mirror.ObjectMeta, key, value)
		}
		mirror.Spec.Endpoints = endpointsOf(result)
	})
}

func dnsTypeLabels(value string) map[string]string {
	return map[string]string{k8gbv1.DNSTypeLabel: value, k8gbv1.LegacyDNSTypeLabel: value}
}

func endpointsOf(result *engine.Result) (endpoints []externaldnsv1.Endpoint) {
	for _, answer := range result.Answers {
		if names := peers.TargetNames(answer.Host); answer.Local.Health == k8gbv1.Healthy && len(names) > 0 {
			endpoints = append(endpoints, addressEndpoints(names[0], answer.Policy.TTL, answer.Local.Addresses)...)
		}
		for _, public := range addressEndpoints(answer.Host, answer.Policy.TTL, answer.Addresses()) {
			public.Labels = map[string]string{"strategy": string(answer.Policy.Strategy)}
			for _, verdict := range answer.Sites {
				for i, address := range source.Strings(verdict.Addresses) {
					if verdict.Weight > 0 && slices.Contains(public.Targets, address) {
						public.Labels[source.WeightLabel(verdict.Tag, i, verdict.Weight)] = address
					}
				}
			}
			endpoints = append(endpoints, public)
		}
	}
	return endpoints
}

// addressEndpoints returns an entry for each family that has addresses.
func addressEndpoints(name string, ttl uint32, addresses []netip.Addr) (endpoints []externaldnsv1.Endpoint) {
	byType := map[string][]string{}
	for _, address := range addresses {
		recordType := "AAAA"
		if address.Is4() {
			recordType = "A"
		}
		byType[recordType] = append(byType[recordType], address.String())
	}
	for _, recordType := range []string{"A", "AAAA"} {
		if targets := byType[recordType]; len(targets) > 0 {
			endpoints = append(endpoints, externaldnsv1.Endpoint{DNSName: name, RecordType: recordType, RecordTTL: int64(ttl), Targets: targets})
		}
	}
	return endpoints
}
