package specs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

type port struct {
	name        string
	number      int32
	appProtocol string
}

// protocol is something that the broker speaks, in the clear and over TLS.
type protocol struct {
	plain, secure port
	// plugins turn it on, by themselves or through what they depend on. With none, it is always on.
	plugins []string
}

var (
	amqp          = protocol{plain: port{"amqp", 5672, "amqp"}, secure: port{"amqps", 5671, "amqps"}}
	managementAPI = protocol{plain: port{"management", 15672, "http"}, secure: port{"management-tls", 15671, "https"}}
	prometheus    = protocol{plain: port{"prometheus", 15692, "prometheus.io/metrics"}, secure: port{"prometheus-tls", 15691, "prometheus.io/metric-tls"}}

	mqtt     = protocol{port{"mqtt", 1883, "mqtt"}, port{"mqtts", 8883, "mqtts"}, []string{"rabbitmq_mqtt", "rabbitmq_web_mqtt"}}
	stomp    = protocol{port{"stomp", 61613, "stomp.github.io/stomp"}, port{"stomps", 61614, "stomp.github.io/stomp-tls"}, []string{"rabbitmq_stomp", "rabbitmq_web_stomp"}}
	stream   = protocol{port{"stream", 5552, "rabbitmq.com/stream"}, port{"streams", 5551, "rabbitmq.com/stream-tls"}, []string{"rabbitmq_stream", "rabbitmq_stream_management"}}
	webMQTT  = protocol{port{"web-mqtt", 15675, "http"}, port{"web-mqtt-tls", 15676, "https"}, []string{"rabbitmq_web_mqtt"}}
	webSTOMP = protocol{port{"web-stomp", 15674, "http"}, port{"web-stomp-tls", 15673, "https"}, []string{"rabbitmq_web_stomp"}}
	webAMQP  = protocol{port{"web-amqp", 15678, "http"}, port{"web-amqp-tls", 15677, "https"}, []string{"rabbitmq_web_amqp"}}

	pluginProtocols = []protocol{mqtt, stomp, stream, webMQTT, webSTOMP, webAMQP}

	epmd, clusterRPC = port{name: "epmd", number: 4369}, port{name: "cluster-rpc", number: 25672}
)

func (b Broker) speaks(p protocol) bool {
	return p.plugins == nil || slices.ContainsFunc(p.plugins, func(plugin string) bool { return slices.Contains(b.Spec.Rabbitmq.AdditionalPlugins, plugin) })
}

func (b Broker) hasTLS() bool { return b.Spec.TLS.SecretName != "" }

// ports lists those that the nodes listen on for clients.
func (b Broker) ports() (ports []port) {
	for _, p := range slices.Concat([]protocol{amqp, managementAPI, prometheus}, pluginProtocols) {
		if b.speaks(p) && !b.Spec.TLS.DisableNonTLSListeners {
			ports = append(ports, p.plain)
		}
		if b.speaks(p) && b.hasTLS() {
			ports = append(ports, p.secure)
		}
	}
	return ports
}

// probed is the port of a protocol that the kubelet asks.
func (b Broker) probed(p protocol) intstr.IntOrString {
	if b.Spec.TLS.DisableNonTLSListeners {
		return intstr.FromString(p.secure.name)
	}
	return intstr.FromString(p.plain.name)
}

func servicePorts(ports ...port) (all []corev1.ServicePort) {
	for _, p := range ports {
		one := corev1.ServicePort{Name: p.name, Protocol: corev1.ProtocolTCP, Port: p.number, TargetPort: intstr.FromInt32(p.number)}
		if p.appProtocol != "" {
			one.AppProtocol = &p.appProtocol
		}
		all = append(all, one)
	}
	return all
}

// ClientService is the one that the binding names.
func (b Broker) ClientService() (service *corev1.Service, err error) {
	asked := b.Spec.Service
	ports := slices.DeleteFunc(b.ports(), func(p port) bool { return p == prometheus.plain && b.hasTLS() })
	service = &corev1.Service{ObjectMeta: b.Meta(b.Name), Spec: corev1.ServiceSpec{
		Type: asked.Type, IPFamilyPolicy: asked.IPFamilyPolicy, Selector: b.Selector(), Ports: servicePorts(ports...),
	}}
	b.addMetadata(&service.ObjectMeta, &rabbitmqv1.Metadata{Labels: asked.Labels, Annotations: asked.Annotations})
	if override := b.Spec.Override.Service; override != nil {
		b.addMetadata(&service.ObjectMeta, override.Metadata)
		service.Spec, err = overlay(service.Spec, override.Spec)
	}
	for i, p := range service.Spec.Ports {
		// The API server would fill this in, and each apply would then take it away.
		if p.TargetPort == (intstr.IntOrString{}) {
			service.Spec.Ports[i].TargetPort = intstr.FromInt32(p.Port)
		}
	}
	return service, err
}

// NodesService gives each pod its name, before it is ready: nodes need each other to get there.
func (b Broker) NodesService() *corev1.Service {
	return &corev1.Service{ObjectMeta: b.Meta(b.nodesName()), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, IPFamilyPolicy: b.Spec.Service.IPFamilyPolicy,
		Selector: b.Selector(), Ports: servicePorts(epmd, clusterRPC),
	}}
}
