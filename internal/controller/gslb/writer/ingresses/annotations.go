package ingresses

import (
	"slices"
	"strconv"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/reconcile"
)

const reasonInvalidAnnotation = "InvalidAnnotation"

// AsksForGslb reports whether an Ingress is annotated for a Gslb. One that a Gslb has made only inherits the annotations.
func AsksForGslb(ingress *networkingv1.Ingress) bool {
	_, isAnnotated := ingress.Annotations[k8gbv1.StrategyAnnotation]
	isOwnedByGslb := slices.ContainsFunc(ingress.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == source.CurrentGslb.Kind
	})
	return isAnnotated && !isOwnedByGslb && ingress.DeletionTimestamp == nil
}

// StrategyOf reads the annotations of an Ingress. Its error is a reconcile.StalledError.
func StrategyOf(ingress *networkingv1.Ingress) (k8gbv1.Strategy, error) {
	strategy := k8gbv1.Strategy{
		Type:          k8gbv1.StrategyType(ingress.Annotations[k8gbv1.StrategyAnnotation]),
		PrimaryGeoTag: ingress.Annotations[k8gbv1.PrimaryGeoTagAnnotation],
		DNSTTLSeconds: source.DefaultTTL,
	}
	if text, isSet := ingress.Annotations[k8gbv1.TTLAnnotation]; isSet {
		ttl, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return k8gbv1.Strategy{}, reconcile.Stalled(reasonInvalidAnnotation,
				"the annotation %s must be a number of seconds, and is %q", k8gbv1.TTLAnnotation, text)
		}
		strategy.DNSTTLSeconds = int32(ttl)
	}
	if !slices.Contains([]k8gbv1.StrategyType{k8gbv1.RoundRobin, k8gbv1.Failover, k8gbv1.GeoIP}, strategy.Type) {
		return k8gbv1.Strategy{}, reconcile.Stalled(reasonInvalidAnnotation,
			"the annotation %s must be roundRobin, failover or geoip, and is %q", k8gbv1.StrategyAnnotation, strategy.Type)
	}
	if strategy.Type == k8gbv1.Failover && strategy.PrimaryGeoTag == "" {
		return k8gbv1.Strategy{}, reconcile.Stalled(reasonInvalidAnnotation,
			"the strategy failover needs the annotation %s", k8gbv1.PrimaryGeoTagAnnotation)
	}
	return strategy, nil
}
