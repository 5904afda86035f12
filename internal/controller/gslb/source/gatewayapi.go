package source

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
)

func (r *route) services() (services []k8gbv1.ServiceRef) {
	for _, rule := range r.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			if ptr.Deref(backend.Group, "") == "" && ptr.Deref(backend.Kind, "Service") == "Service" {
				services = append(services, k8gbv1.ServiceRef{Namespace: r.namespaceOf(backend.Namespace), Name: string(backend.Name)})
			}
		}
	}
	return services
}

func (r *route) namespaceOf(given *gatewayv1.Namespace) string {
	return cmp.Or(string(ptr.Deref(given, "")), r.Namespace)
}

func (r *route) addresses(objects Objects) ([]string, error) {
	var parents []Key
	for _, parent := range r.Spec.ParentRefs {
		key := Key{Kind: gatewayKind, Namespace: r.namespaceOf(parent.Namespace), Name: string(parent.Name)}
		if ptr.Deref(parent.Group, gatewayv1.GroupName) == gatewayv1.GroupName && ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			parents = append(parents, key)
		}
	}
	parent, err := singleGateway(objects, r.Name, parents)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, address := range parent.(*gateway).Status.Addresses {
		if kind := ptr.Deref(address.Type, gatewayv1.IPAddressType); kind == gatewayv1.IPAddressType || kind == gatewayv1.HostnameAddressType {
			found = append(found, address.Value)
		}
	}
	return atLeastOne(found, "Gateway", parent)
}

// singleGateway refuses to guess among several, of which one is often private.
func singleGateway(objects Objects, route string, keys []Key) (metav1.Object, error) {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(key Key) bool { return key != keys[0] }) {
		return nil, fmt.Errorf("%s does not have exactly one Gateway", route)
	}
	found, err := objects.Read(keys[0])
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the Gateway %s does not exist", humanize.Name(keys[0].Namespace, keys[0].Name))
	}
	return found[0], nil
}

// route is any of the Gateway API's.
type route struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		ParentRefs []gatewayv1.ParentReference `json:"parentRefs"`
		Hostnames  []string                    `json:"hostnames"`
		Rules      []struct {
			BackendRefs []gatewayv1.BackendObjectReference `json:"backendRefs"`
		} `json:"rules"`
	} `json:"spec"`
}

type gateway struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Addresses []gatewayv1.GatewayStatusAddress `json:"addresses"`
	} `json:"status"`
}
