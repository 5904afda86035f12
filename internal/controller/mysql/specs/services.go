package specs

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

type port struct {
	name   string
	number int32
}

const (
	haproxyReadPort = 3307
	routerWritePort = 6446
	routerReadPort  = 6447
)

var haproxyPorts = []port{{"mysql", member.SQLPort}, {"mysql-replicas", haproxyReadPort}, {"proxy-protocol", 3309}, {"mysqlx", member.XPort}, {"mysql-admin", member.AdminPort}}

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

func (c Cluster) mysqlPorts() []port {
	ports := []port{{"mysql", member.SQLPort}, {"mysql-admin", member.AdminPort}, {"mysqlx", member.XPort}, {"http", member.HTTPPort}}
	if c.IsGroup() {
		ports = append(ports, port{"mysql-gr", 33061})
	}
	return ports
}

func (c Cluster) service(name string, part Part, ports []port, expose perconav1.Service) *corev1.Service {
	service := &corev1.Service{ObjectMeta: c.Meta(name, part, expose.Metadata), Spec: corev1.ServiceSpec{
		Type: cmp.Or(expose.Type, corev1.ServiceTypeClusterIP), Selector: c.Selector(part), InternalTrafficPolicy: expose.InternalTrafficPolicy,
	}}
	if service.Spec.Type != corev1.ServiceTypeClusterIP {
		service.Spec.ExternalTrafficPolicy = expose.ExternalTrafficPolicy
		// The members' state is not for the world outside.
		ports = slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.number == member.HTTPPort })
	}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Spec.LoadBalancerSourceRanges, service.Spec.AllocateLoadBalancerNodePorts = expose.LoadBalancerSourceRanges, expose.AllocateLoadBalancerNodePorts
	}
	for _, p := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: p.name, Protocol: corev1.ProtocolTCP, Port: p.number, TargetPort: intstr.FromInt32(p.number)})
	}
	return service
}

// Services returns all that the cluster has with that many members.
func (c Cluster) Services(members int) (services []*corev1.Service) {
	mysql := c.Spec.MySQL
	for _, suffix := range []string{"", "-unready", "-proxy"} {
		headless := c.service(c.NameOf(MySQL)+suffix, MySQL, c.mysqlPorts(), perconav1.Service{})
		headless.Spec.ClusterIP, headless.Spec.PublishNotReadyAddresses = corev1.ClusterIPNone, suffix == "-unready" || (suffix == "" && c.IsGroup())
		services = append(services, headless)
	}
	if mysql.ExposePrimary.Enabled || c.Proxy() == "" {
		var expose perconav1.Service
		if mysql.ExposePrimary.Enabled {
			expose = mysql.ExposePrimary.Service
		}
		primary := c.service(c.primaryName(), MySQL, c.mysqlPorts(), expose)
		// The label says more than the probe, and sooner.
		primary.Spec.Selector[PrimaryLabel], primary.Spec.PublishNotReadyAddresses = "true", true
		services = append(services, primary)
	}
	for ordinal := range members {
		if mysql.Expose.Enabled {
			own := c.service(c.PodName(ordinal), MySQL, c.mysqlPorts(), mysql.Expose.Service)
			own.Spec.Selector[appsv1.StatefulSetPodNameLabel] = c.PodName(ordinal)
			services = append(services, own)
		}
	}
	switch c.Proxy() {
	case HAProxy:
		services = append(services, c.service(c.NameOf(HAProxy), HAProxy, haproxyPorts, c.Spec.Proxy.HAProxy.Expose))
	case Router:
		services = append(services, c.routerService())
	}
	return services
}

func (c Cluster) primaryName() string { return c.NameOf(MySQL) + "-primary" }

// routerService has no selector, since its ports lead to different pods.
func (c Cluster) routerService() *corev1.Service {
	var ports []port
	for _, p := range routerPorts {
		ports = append(ports, p.port)
	}
	service := c.service(c.NameOf(Router), Router, ports, c.Spec.Proxy.Router.Expose)
	service.Spec.Selector = nil
	for _, asked := range c.Spec.Proxy.Router.Ports {
		if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == asked.Name }); i >= 0 {
			service.Spec.Ports[i].Port, service.Spec.Ports[i].NodePort = cmp.Or(asked.Port, service.Spec.Ports[i].Port), asked.NodePort
		} else {
			asked.Protocol = cmp.Or(asked.Protocol, corev1.ProtocolTCP)
			service.Spec.Ports = append(service.Spec.Ports, asked)
		}
	}
	return service
}

// RouterSlices leads the Router's ports to the primary, and to the replicas or else the primary.
func (c Cluster) RouterSlices(pods []*corev1.Pod) []*discoveryv1.EndpointSlice {
	var writers, readers []*corev1.Pod
	family := discoveryv1.AddressTypeIPv4
	for _, pod := range pods {
		switch {
		case pod.Status.PodIP == "":
		case pod.Labels[PrimaryLabel] != "":
			writers = append(writers, pod)
		case kube.IsPodReady(pod):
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
	name := c.NameOf(Router) + map[bool]string{false: "-primary-", true: "-replicas-"}[reads] + strings.ToLower(string(family))
	slice := &discoveryv1.EndpointSlice{ObjectMeta: c.Meta(name, Router), AddressType: family, Endpoints: []discoveryv1.Endpoint{}}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = c.NameOf(Router), "berth.dev"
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
			Addresses: []string{pod.Status.PodIP}, NodeName: &pod.Spec.NodeName, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
	return slice
}

// entry returns the Service that leads to the primary, with its ports for writes and for reads.
func (c Cluster) entry() (service string, write, read int32) {
	switch c.Proxy() {
	case HAProxy:
		return c.NameOf(HAProxy), member.SQLPort, haproxyReadPort
	case Router:
		numbers := map[string]int32{}
		for _, p := range c.routerService().Spec.Ports {
			numbers[p.Name] = p.Port
		}
		return c.NameOf(Router), numbers["read-write"], numbers["read-only"]
	}
	return c.primaryName(), member.SQLPort, 0
}

// HostNames has every name that a client may reach a server by.
func (c Cluster) HostNames() (names []string) {
	mysql := c.NameOf(MySQL)
	services := []string{"*." + mysql, mysql, mysql + "-unready", mysql + "-proxy", c.primaryName(), c.NameOf(HAProxy), c.NameOf(Router)}
	for ordinal := range int(c.Spec.MySQL.Size) {
		if c.Spec.MySQL.Expose.Enabled {
			services = append(services, c.PodName(ordinal))
		}
	}
	for _, service := range services {
		local := service + "." + c.Namespace
		names = append(names, service, local, local+".svc", local+"."+cmp.Or(c.Spec.ClusterServiceDNSSuffix, "svc.cluster.local"))
	}
	if c.Spec.TLS != nil {
		names = append(names, c.Spec.TLS.SANs...)
	}
	return names
}
