package specs

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth.dev/berth/internal/instance/mysql/member"
)

// routerPorts has the port of mysqld that each leads to. The Router's own API has none.
var routerPorts = []struct {
	port

	target int32
	reads  bool
}{
	{port{"http", 8443}, 0, false},
	{port{"rw-default", member.SQLPort}, member.SQLPort, false},
	{port{"read-write", routerWritePort}, member.SQLPort, false},
	{port{"read-only", routerReadPort}, member.SQLPort, true},
	{port{"x-read-write", 6448}, member.XPort, false},
	{port{"x-read-only", 6449}, member.XPort, true},
	{port{"x-default", member.XPort}, member.XPort, false},
	{port{"rw-admin", member.AdminPort}, member.AdminPort, false},
}

// routerService has no selector, since its ports lead to different pods.
func (c Cluster) routerService() *corev1.Service {
	var ports []port
	for _, p := range routerPorts {
		ports = append(ports, p.port)
	}
	service := c.service(c.NameOf(Router), Router, ports, c.Spec.Proxy.Router.Expose)
	service.Spec.Selector = nil
	for _, given := range c.Spec.Proxy.Router.Ports {
		i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == given.Name })
		if i < 0 {
			given.Protocol = cmp.Or(given.Protocol, corev1.ProtocolTCP)
			service.Spec.Ports = append(service.Spec.Ports, given)
			continue
		}
		known := &service.Spec.Ports[i]
		known.Port = cmp.Or(given.Port, known.Port)
		known.NodePort = given.NodePort
	}
	return service
}

// RouterSlices leads the Router's ports to the primary, and to the ready replicas or else the primary.
func (c Cluster) RouterSlices(pods []*corev1.Pod, isReady func(*corev1.Pod) bool) []*discoveryv1.EndpointSlice {
	var writers, readers []*corev1.Pod
	family := discoveryv1.AddressTypeIPv4
	for _, pod := range pods {
		switch {
		case pod.Status.PodIP == "":
		case pod.Labels[PrimaryLabel] != "":
			writers = append(writers, pod)
		case isReady(pod):
			readers = append(readers, pod)
		}
		if strings.Contains(pod.Status.PodIP, ":") {
			family = discoveryv1.AddressTypeIPv6
		}
	}
	if len(readers) == 0 {
		readers = writers
	}
	return []*discoveryv1.EndpointSlice{c.routerSlice(false, family, writers), c.routerSlice(true, family, readers)}
}

func (c Cluster) routerSlice(reads bool, family discoveryv1.AddressType, pods []*corev1.Pod) *discoveryv1.EndpointSlice {
	role := "primary"
	if reads {
		role = "replicas"
	}
	name := c.NameOf(Router) + "-" + role + "-" + strings.ToLower(string(family))
	slice := &discoveryv1.EndpointSlice{ObjectMeta: c.Meta(name, Router), AddressType: family, Endpoints: []discoveryv1.Endpoint{}}
	slice.Labels[discoveryv1.LabelServiceName] = c.NameOf(Router)
	slice.Labels[discoveryv1.LabelManagedBy] = "berth.dev"
	// A port that the user adds goes where the Router's port of its targetPort does.
	for _, served := range c.routerService().Spec.Ports {
		for _, p := range routerPorts {
			if p.number == cmp.Or(served.TargetPort.IntVal, served.Port) && p.target != 0 && p.reads == reads {
				slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &served.Name, Port: &p.target, Protocol: &served.Protocol})
			}
		}
	}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{pod.Status.PodIP},
			NodeName:   &pod.Spec.NodeName,
			Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
	return slice
}
