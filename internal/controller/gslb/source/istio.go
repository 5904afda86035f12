package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
)

// istioName reads NAME, NAMESPACE/NAME, and NAME.NAMESPACE with or without the cluster's domain.
func (v *virtualService) istioName(text string) (namespace, name string) {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return cmp.Or(strings.TrimPrefix(namespace, "."), v.Namespace), name
	}
	parts := strings.Split(text, ".")
	if len(parts) == 2 || (len(parts) > 2 && parts[2] == "svc") {
		return parts[1], parts[0]
	}
	return v.Namespace, text
}

func (v *virtualService) services() (services []k8gbv1.ServiceRef) {
	for _, rule := range slices.Concat(v.Spec.HTTP, v.Spec.TLS, v.Spec.TCP) {
		for _, target := range rule.Route {
			namespace, name := v.istioName(target.Destination.Host)
			services = append(services, k8gbv1.ServiceRef{Namespace: namespace, Name: name})
		}
	}
	return services
}

func (v *virtualService) addresses(objects Objects) ([]string, error) {
	var parents []Key
	for _, text := range v.Spec.Gateways {
		if namespace, name := v.istioName(text); text != "mesh" {
			parents = append(parents, Key{Kind: istioGatewayKind, Namespace: namespace, Name: name})
		}
	}
	parent, err := singleGateway(objects, v.Name, parents)
	if err != nil {
		return nil, err
	}
	selector := parent.(*istioGateway).Spec.Selector
	var services []*corev1.Service
	for _, service := range All[*corev1.Service](objects, Key{Kind: Service, Label: firstLabel(selector)}) {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer && labels.SelectorFromSet(selector).Matches(labels.Set(service.Labels)) {
			services = append(services, service)
		}
	}
	if len(services) != 1 {
		matches := humanize.Count(len(services), "LoadBalancer Service")
		return nil, fmt.Errorf("the selector of the Gateway %s matches %s, and must match one", parent.GetName(), matches)
	}
	return ServiceAddresses(services[0])
}

type virtualService struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Hosts    []string     `json:"hosts"`
		Gateways []string     `json:"gateways"`
		HTTP     []istioRoute `json:"http"`
		TLS      []istioRoute `json:"tls"`
		TCP      []istioRoute `json:"tcp"`
	} `json:"spec"`
}

type istioRoute struct {
	Route []struct {
		Destination struct {
			Host string `json:"host"`
		} `json:"destination"`
	} `json:"route"`
}

type istioGateway struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Selector map[string]string `json:"selector"`
	} `json:"spec"`
}
