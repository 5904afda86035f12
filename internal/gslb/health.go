package gslb

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

func observeHealth(ctx context.Context, reader client.Reader, gslb *ohmyglbv1.Gslb) (map[string]ohmyglbv1.Health, error) {
	health := map[string]ohmyglbv1.Health{}
	for _, name := range servicesOf(gslb.Spec.Ingress) {
		state, err := serviceHealth(ctx, reader, gslb.Namespace, name)
		if err != nil {
			return nil, err
		}
		health[name] = state
	}
	return health, nil
}

func serviceHealth(ctx context.Context, reader client.Reader, namespace, name string) (ohmyglbv1.Health, error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return ohmyglbv1.NotFound, nil
	}
	service, err := kube.Find[corev1.Service](ctx, reader, namespace, name)
	if service == nil {
		return ohmyglbv1.NotFound, err
	}
	var endpoints discoveryv1.EndpointSliceList
	err = reader.List(ctx, &endpoints, client.InNamespace(namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name})
	for _, slice := range endpoints.Items {
		if slices.ContainsFunc(slice.Endpoints, isReady) {
			return ohmyglbv1.Healthy, nil
		}
	}
	return ohmyglbv1.Unhealthy, err
}

func isReady(endpoint discoveryv1.Endpoint) bool {
	return len(endpoint.Addresses) > 0 && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready)
}

func healthOutcome(health map[string]ohmyglbv1.Health) kube.Outcome {
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(health)) {
		switch health[name] {
		case ohmyglbv1.NotFound:
			faults = append(faults, "Service "+name+" does not exist")
		case ohmyglbv1.Unhealthy:
			faults = append(faults, "Service "+name+" has no ready endpoint")
		case ohmyglbv1.Healthy:
		}
	}
	switch {
	case len(health) == 0:
		return kube.Waiting("NoBackends", "no rule has a backend")
	case len(faults) > 0:
		return kube.Waiting("ServicesNotHealthy", "%s", report.Some(faults))
	}
	return kube.Ready("Healthy", "every Service has a ready endpoint")
}
