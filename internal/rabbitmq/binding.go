package rabbitmq

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

const (
	usernameKey = "username"
	passwordKey = "password"
)

// protocol is something that a plugin lets the broker speak.
type protocol struct {
	name string
	// plugins turn it on, by themselves or through what they depend on.
	plugins       []string
	port, tlsPort int
}

var protocols = []protocol{
	{"mqtt", []string{"rabbitmq_mqtt", "rabbitmq_web_mqtt"}, 1883, 8883},
	{"stomp", []string{"rabbitmq_stomp", "rabbitmq_web_stomp"}, 61613, 61614},
	{"stream", []string{"rabbitmq_stream", "rabbitmq_stream_management"}, 5552, 5551},
	{"web-mqtt", []string{"rabbitmq_web_mqtt"}, 15675, 15676},
	{"web-stomp", []string{"rabbitmq_web_stomp"}, 15674, 15673},
	{"web-amqp", []string{"rabbitmq_web_amqp"}, 15678, 15677},
}

// bindingData returns the default-user Secret's entries. Credentials and entries
// of other people are kept from the stored ones; the rest follow the spec.
func bindingData(cluster *rabbitmqv1.RabbitmqCluster, stored map[string][]byte) (map[string][]byte, error) {
	conf := cluster.Spec.Rabbitmq.AdditionalConfig
	username := cmp.Or(string(stored[usernameKey]), confValue(conf, "default_user"), "default_user_"+strings.ToLower(rand.Text()))
	password := cmp.Or(string(stored[passwordKey]), confValue(conf, "default_pass"), rand.Text())
	userLine, userErr := confLine("default_user", username)
	passwordLine, passwordErr := confLine("default_pass", password)
	if err := cmp.Or(userErr, passwordErr); err != nil {
		return nil, err
	}

	secure := cluster.Spec.TLS.SecretName != ""
	scheme, port := "amqp", 5672
	if secure {
		scheme, port = "amqps", 5671
	}
	host := cluster.Name + "." + cluster.Namespace + ".svc"
	// With no path, a URI means the default virtual host; "/" is read as an empty one by strict clients.
	uri := fmt.Sprintf("%s://%s:%s@%s:%d", scheme, escape(username), escape(password), host, port)

	data := map[string][]byte{}
	maps.Copy(data, stored)
	for key, value := range map[string]string{
		usernameKey: username, passwordKey: password, "default_user.conf": userLine + passwordLine,
		"type": "rabbitmq", "provider": "rabbitmq",
		"host": host, "port": strconv.Itoa(port), "uri": uri, "connection_string": uri + "/",
	} {
		data[key] = []byte(value)
	}
	enabled := func(plugin string) bool { return slices.Contains(cluster.Spec.Rabbitmq.AdditionalPlugins, plugin) }
	for _, p := range protocols {
		switch key := p.name + "-port"; {
		case !slices.ContainsFunc(p.plugins, enabled):
			delete(data, key)
		case secure:
			data[key] = []byte(strconv.Itoa(p.tlsPort))
		default:
			data[key] = []byte(strconv.Itoa(p.port))
		}
	}
	return data, nil
}

// escape encodes every reserved character, since URL parsers differ on which may stand in a password.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
