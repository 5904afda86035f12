// Package ingresses makes the Gslb that an Ingress asks for with k8gb's annotations.
package ingresses

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/controller/gslb/resources"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

// inheritedAnnotations go from an Ingress to its Gslb.
var inheritedAnnotations = []string{
	k8gbv1.ExposedIPsAnnotation,
	k8gbv1.ExposedHostnamesAnnotation,
	k8gbv1.SecondariesAnnotation,
	k8gbv1.FailbackDelayAnnotation,
	k8gbv1.FailOpenAnnotation,
	k8gbv1.ProbeAnnotation,
}

// ErrGslbNotOwned is the wait of an Ingress whose Gslb cannot be made.
var ErrGslbNotOwned = reconcile.Waiting("GslbNotOwned", "the annotations have no effect, because something else made a Gslb of this name")

// Writer writes the Gslbs of annotated Ingresses.
type Writer struct {
	Client   client.Client
	Objects  source.Objects
	Recorder *events.Recorder
}

// Sync makes or updates the Gslb of one Ingress, if that asks for one. An Ingress has no conditions, so a wait or a stall is an event.
func (w *Writer) Sync(ctx context.Context, key source.Key) error {
	ingress := source.One[*networkingv1.Ingress](w.Objects, key)
	if ingress == nil || !AsksForGslb(ingress) {
		return nil
	}
	err := w.ensureGslb(ctx, key, ingress)
	if err != nil && !reconcile.IsFailure(err) {
		outcome := reconcile.OutcomeOf(err)
		w.Recorder.Record(events.Event{
			Regarding: ingress,
			Type:      corev1.EventTypeWarning,
			Reason:    outcome.Reason,
			Action:    "MakeGslb",
			Note:      outcome.Message,
		})
	}
	return err
}

func (w *Writer) ensureGslb(ctx context.Context, key source.Key, ingress *networkingv1.Ingress) error {
	strategy, err := StrategyOf(ingress)
	if err != nil {
		return err
	}
	if legacy := w.findLegacyGslb(key, ingress); legacy != nil {
		err := kube.Patch(ctx, w.Client, legacy, func() { applyIngress(ingress, strategy, legacy, &legacy.Spec) })
		if err != nil {
			return kube.StaleIfGone(err)
		}
		// The legacy Gslb is older, and would override a second one. So none is made, but one that exists is kept in step.
		if source.One[*k8gbv1.Gslb](w.Objects, key.WithKind(source.CurrentGslb)) == nil {
			return nil
		}
	}
	gslb := &k8gbv1.Gslb{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	err = kube.EnsureOwned(ctx, w.Client, ingress, gslb, func() { applyIngress(ingress, strategy, gslb, &gslb.Spec.Balancing) })
	if errors.Is(err, kube.ErrNotOwned) {
		return ErrGslbNotOwned
	}
	return err
}

// findLegacyGslb returns a copy of the Gslb that an older k8gb has made for the Ingress, or nil if there is none or it has been migrated.
func (w *Writer) findLegacyGslb(key source.Key, ingress *networkingv1.Ingress) *legacyv1.Gslb {
	legacy := source.One[*legacyv1.Gslb](w.Objects, key.WithKind(source.LegacyGslb))
	if legacy == nil || !metav1.IsControlledBy(legacy, ingress) || source.GslbOf(legacy).IsMigrated() {
		return nil
	}
	return legacy.DeepCopy()
}

// applyIngress edits a Gslb of either group, and the spec within it.
func applyIngress(ingress *networkingv1.Ingress, strategy k8gbv1.Strategy, gslb metav1.Object, spec *k8gbv1.Balancing) {
	objectmeta.InheritAnnotations(gslb, ingress, func(key string) bool { return slices.Contains(inheritedAnnotations, key) })
	// Weights have no annotation, so users set them on the Gslb.
	if strategy.Type == k8gbv1.RoundRobin {
		strategy.Weight = spec.Strategy.Weight
	}
	*spec = k8gbv1.Balancing{Strategy: strategy, ResourceRef: resources.IngressRef(ingress.Name)}
}
