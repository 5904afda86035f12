package specs

import "slices"

type port struct {
	name        string
	number      int32
	appProtocol string
}

// protocol is one that the broker serves, with its ports in the clear and over TLS.
type protocol struct {
	plain, secure port
	// plugins enable it, by themselves or through what they depend on. With none, it is always enabled.
	plugins []string
}

var (
	amqp = protocol{
		plain:  port{"amqp", 5672, "amqp"},
		secure: port{"amqps", 5671, "amqps"},
	}
	managementAPI = protocol{
		plain:  port{"management", 15672, "http"},
		secure: port{"management-tls", 15671, "https"},
	}
	prometheus = protocol{
		plain:  port{"prometheus", 15692, "prometheus.io/metrics"},
		secure: port{"prometheus-tls", 15691, "prometheus.io/metric-tls"},
	}
	mqtt = protocol{
		plain:   port{"mqtt", 1883, "mqtt"},
		secure:  port{"mqtts", 8883, "mqtts"},
		plugins: []string{"rabbitmq_mqtt", "rabbitmq_web_mqtt"},
	}
	stomp = protocol{
		plain:   port{"stomp", 61613, "stomp.github.io/stomp"},
		secure:  port{"stomps", 61614, "stomp.github.io/stomp-tls"},
		plugins: []string{"rabbitmq_stomp", "rabbitmq_web_stomp"},
	}
	stream = protocol{
		plain:   port{"stream", 5552, "rabbitmq.com/stream"},
		secure:  port{"streams", 5551, "rabbitmq.com/stream-tls"},
		plugins: []string{"rabbitmq_stream", "rabbitmq_stream_management"},
	}
	webMQTT = protocol{
		plain:   port{"web-mqtt", 15675, "http"},
		secure:  port{"web-mqtt-tls", 15676, "https"},
		plugins: []string{"rabbitmq_web_mqtt"},
	}
	webSTOMP = protocol{
		plain:   port{"web-stomp", 15674, "http"},
		secure:  port{"web-stomp-tls", 15673, "https"},
		plugins: []string{"rabbitmq_web_stomp"},
	}
	webAMQP = protocol{
		plain:   port{"web-amqp", 15678, "http"},
		secure:  port{"web-amqp-tls", 15677, "https"},
		plugins: []string{"rabbitmq_web_amqp"},
	}

	pluginProtocols = []protocol{mqtt, stomp, stream, webMQTT, webSTOMP, webAMQP}

	epmd       = port{name: "epmd", number: 4369}
	clusterRPC = port{name: "cluster-rpc", number: 25672}
)

func (b Broker) serves(p protocol) bool {
	isEnabled := func(plugin string) bool { return slices.Contains(b.Spec.Rabbitmq.AdditionalPlugins, plugin) }
	return p.plugins == nil || slices.ContainsFunc(p.plugins, isEnabled)
}

func (b Broker) hasTLS() bool { return b.Spec.TLS.SecretName != "" }

// clientPorts lists the ports on which the nodes listen for clients.
func (b Broker) clientPorts() []port {
	var ports []port
	for _, p := range slices.Concat([]protocol{amqp, managementAPI, prometheus}, pluginProtocols) {
		if b.serves(p) && !b.Spec.TLS.DisableNonTLSListeners {
			ports = append(ports, p.plain)
		}
		if b.serves(p) && b.hasTLS() {
			ports = append(ports, p.secure)
		}
	}
	return ports
}
