package source

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
)

// Host is one host with the health of its Services.
type Host struct {
	k8gbv1.Server

	Health k8gbv1.Health
	// Message says why the host is not healthy.
	Message string
}

// hostHealth takes the best health among a host's Services, or the worst if the policy asks for all to be healthy.
func hostHealth(objects Objects, server k8gbv1.Server, policy k8gbv1.HealthPolicy) Host {
	if len(server.Services) == 0 {
		return Host{Server: server, Health: k8gbv1.NotFound, Message: "no route leads to a Service"}
	}
	bestFirst := []k8gbv1.Health{k8gbv1.Healthy, k8gbv1.Unhealthy, k8gbv1.NotFound}
	var ranks []int
	var messages []string
	for _, service := range server.Services {
		health := serviceHealth(objects, service)
		ranks = append(ranks, slices.Index(bestFirst, health))
		switch health {
		case k8gbv1.NotFound:
			messages = append(messages, "Service "+service.Name+" does not exist")
		case k8gbv1.Unhealthy:
			messages = append(messages, "Service "+service.Name+" has no ready endpoint")
		}
	}
	host := Host{Server: server, Health: bestFirst[slices.Min(ranks)]}
	if policy == k8gbv1.AllServices {
		host.Health = bestFirst[slices.Max(ranks)]
	}
	if host.Health != k8gbv1.Healthy {
		host.Message = strings.Join(messages, ", ")
	}
	return host
}

// serviceHealth goes by a Service's endpoints, whatever their ports.
func serviceHealth(objects Objects, service k8gbv1.ServiceRef) k8gbv1.Health {
	key := Key{Kind: Service, Namespace: service.Namespace, Name: service.Name}
	// A key with no name would pick every Service of the namespace.
	if service.Name == "" || One[*corev1.Service](objects, key) == nil {
		return k8gbv1.NotFound
	}
	endpointSlices := All[*discoveryv1.EndpointSlice](objects, key.WithKind(EndpointSlice))
	if slices.ContainsFunc(endpointSlices, kube.HasReadyEndpoint) {
		return k8gbv1.Healthy
	}
	return k8gbv1.Unhealthy
}
