package resources

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// applyServices also removes the Services and EndpointSlices that the spec no longer asks for.
func (s *syncer) applyServices(ctx context.Context, members int) error {
	ofCluster := []client.ListOption{client.InNamespace(s.cluster.Namespace), client.MatchingLabels(s.cluster.ClusterSelector())}
	var services corev1.ServiceList
	var endpoints discoveryv1.EndpointSliceList
	errs := []error{
		s.client.List(ctx, &services, ofCluster...),
		s.client.List(ctx, &endpoints, ofCluster...),
	}
	isWanted := map[string]bool{}
	for _, service := range s.cluster.Services(members) {
		isWanted[service.Name] = true
		errs = append(errs, s.apply(ctx, service))
	}
	for _, stored := range kube.Pointers(services.Items) {
		if !isWanted[stored.Name] {
			errs = append(errs, s.remove(ctx, stored))
		}
	}
	for _, stored := range kube.Pointers(endpoints.Items) {
		isOfRouter := stored.Labels[discoveryv1.LabelServiceName] == s.cluster.NameOf(specs.Router)
		if isOfRouter && s.cluster.Proxy() != specs.Router {
			errs = append(errs, s.remove(ctx, stored))
		}
	}
	return errors.Join(errs...)
}
