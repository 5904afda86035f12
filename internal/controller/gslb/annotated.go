package gslb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// passedOn are the annotations that go from an Ingress to its Gslb.
var passedOn = []string{
	k8gbv1.ExposedIPsAnnotation, k8gbv1.ExposedHostnamesAnnotation,
	k8gbv1.SecondariesAnnotation, k8gbv1.FailbackDelayAnnotation, k8gbv1.FailOpenAnnotation, k8gbv1.ProbeAnnotation,
}

var errGslbNotOwned = errors.New("the annotations have no effect, because something else made a Gslb of this name")

func asksForGslb(ingress *networkingv1.Ingress) bool {
	_, annotated := ingress.Annotations[k8gbv1.StrategyAnnotation]
	return annotated && ingress.DeletionTimestamp == nil &&
		!slices.ContainsFunc(ingress.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == source.TodaysGslb.Kind })
}

func strategyOf(ingress *networkingv1.Ingress) (k8gbv1.Strategy, error) {
	strategy := k8gbv1.Strategy{
		Type:          k8gbv1.StrategyType(ingress.Annotations[k8gbv1.StrategyAnnotation]),
		PrimaryGeoTag: ingress.Annotations[k8gbv1.PrimaryGeoTagAnnotation], DNSTTLSeconds: source.DefaultTTL,
	}
	if text, given := ingress.Annotations[k8gbv1.TTLAnnotation]; given {
		ttl, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return strategy, fmt.Errorf("the annotation %s must be a number of seconds, and is %q", k8gbv1.TTLAnnotation, text)
		}
		strategy.DNSTTLSeconds = int32(ttl)
	}
	switch {
	case !slices.Contains([]k8gbv1.StrategyType{k8gbv1.RoundRobin, k8gbv1.Failover, k8gbv1.GeoIP}, strategy.Type):
		return strategy, fmt.Errorf("the annotation %s must be roundRobin, failover or geoip, and is %q", k8gbv1.StrategyAnnotation, strategy.Type)
	case strategy.Type == k8gbv1.Failover && strategy.PrimaryGeoTag == "":
		return strategy, fmt.Errorf("the strategy failover needs the annotation %s", k8gbv1.PrimaryGeoTagAnnotation)
	}
	return strategy, nil
}

// syncAnnotated keeps the Gslb that an Ingress asks for. An Ingress has no conditions, so mistakes are events.
func (w *writer) syncAnnotated(ctx context.Context, key source.Key) error {
	ingress := source.One[*networkingv1.Ingress](w.objects, key)
	if ingress == nil || !asksForGslb(ingress) {
		return nil
	}
	warn := func(reason string, err error) {
		w.recorder.Record(events.Event{Regarding: ingress, Type: corev1.EventTypeWarning, Reason: reason, Action: "MakeGslb", Note: err.Error()})
	}
	strategy, err := strategyOf(ingress)
	if err != nil {
		warn("InvalidAnnotation", err)
		return nil
	}
	follow := func(gslb metav1.Object, spec *k8gbv1.Balancing) {
		objectmeta.InheritAnnotations(gslb, ingress, func(key string) bool { return slices.Contains(passedOn, key) })
		// Weights have no annotation, and are set on the Gslb.
		if strategy.Type == k8gbv1.RoundRobin {
			strategy.Weight = spec.Strategy.Weight
		}
		*spec = k8gbv1.Balancing{
			Strategy:    strategy,
			ResourceRef: k8gbv1.ResourceRef{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: source.Ingress.Kind, Name: key.Name},
		}
	}
	// An older k8gb has made it in the former group. That one would overrule a second.
	key.Kind = source.LegacyGslb
	if former := source.One[*legacyv1.Gslb](w.objects, key).DeepCopy(); former != nil && metav1.IsControlledBy(former, ingress) && !source.GslbOf(former).IsMigrated() {
		key.Kind = source.TodaysGslb
		if err := kube.Patch(ctx, w.client, former, func() { follow(former, &former.Spec) }); err != nil || source.One[*k8gbv1.Gslb](w.objects, key) == nil {
			return kube.StaleIfGone(err)
		}
	}
	gslb := &k8gbv1.Gslb{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	err = kube.EnsureOwned(ctx, w.client, ingress, gslb, func() { follow(gslb, &gslb.Spec.Balancing) })
	if errors.Is(err, kube.ErrNotOwned) {
		warn("GslbNotOwned", errGslbNotOwned)
		return nil
	}
	return err
}
