//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

func (s space) secret(name string, entries map[string]string) {
	s.Helper()
	s.must(s.Client.Create(s.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}, StringData: entries}))
}

func (s space) roundTrip(a application) {
	s.Helper()
	s.eventually(func() error { return a.declare("ping", "classic", 1) })
	s.expect(a, "ping", s.fill(a, "ping", 3), nil)
}

func TestRabbitMQClusterTLS(t *testing.T) {
	s := newSpace(t)
	host := "mq." + s.namespace + ".svc"
	s.newBroker(`tls: {secretName: tls, caSecretName: tls}, rabbitmq: {additionalPlugins: [rabbitmq_web_mqtt, rabbitmq_web_stomp, rabbitmq_stream], additionalConfig: "default_pass = p#a@s\"s"}`)
	s.await("TLSError", "Secret tls must exist")
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	s.must(err)
	s.secret("tls", map[string]string{"tls.crt": string(certificate), "tls.key": string(key), "ca.crt": string(certificate)})
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host}
	trusting.RootCAs.AppendCertsFromPEM(certificate)

	check := func(plainIsOpen bool) {
		s.await("Running")
		binding, address := s.binding(), find[corev1.Pod](s, "mq-server-0").Status.PodIP
		s.must(contains(binding["uri"], "amqps://"), equal("password", binding["password"], `p#a@s"s`), equal("mqtt-port", binding["mqtt-port"], "8883"))
		s.roundTrip(application{binding["uri"], trusting})
		for plain, secure := range map[int]int{5672: 5671, 15672: 15671, 15692: 15691, 1883: 8883, 61613: 61614, 5552: 5551, 15675: 15676, 15674: 15673} {
			encrypted, err := tls.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(secure)), trusting)
			s.must(err)
			_ = encrypted.Close()
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, strconv.Itoa(plain)), time.Minute)
			if s.must(equal(fmt.Sprint("port ", plain, " is open"), err == nil, plainIsOpen)); err == nil {
				_ = conn.Close()
			}
		}
	}
	check(true)
	s.edit(`{"tls": {"disableNonTLSListeners": true}}`)
	check(false)
	s.restartsNothing(func() {
		s.edit(`{"tls": {"secretName": "typo"}}`)
		s.await("TLSError")
		s.edit(`{"tls": {"secretName": "tls"}}`)
	})
}

func TestRabbitMQClusterCredentials(t *testing.T) {
	const password = ` a#b@c 'd' "e" $(f) é\`
	s := newSpace(t)
	s.secret("mq-default-user", map[string]string{"username": "team@shop", "password": password})
	s.newBroker(`persistence: {storage: "0"}, rabbitmq: {envConfig: "EXAMPLE=1", advancedConfig: "[{rabbit, [{channel_max, 55}]}].", erlangInetConfig: "{lookup, [native]}."}`)
	s.await("Running")
	s.roundTrip(s.application())
	s.must(equal("users", s.ctl(0, "rabbitmqctl", "list_users", "--silent"), "team@shop\t[administrator]\n"),
		contains(s.ctl(0, "rabbitmqctl", "eval", "application:get_env(rabbit, channel_max)."), "55"))

	t.Run("ExternalSecret", func(t *testing.T) {
		s := s.in(t)
		s.secret("mine", map[string]string{"username": "mine", "password": "it's"})
		s.restartsNothing(func() { s.edit(`{"secretBackend": {"externalSecret": {"name": "mine"}}}`) })
		binding := s.binding()
		s.must(equal("binding", binding, map[string]string{"username": "mine", "password": "it's"}))
		s.roundTrip(application{uri: fmt.Sprintf("amqp://%s@mq.%s.svc", url.UserPassword(binding["username"], binding["password"]), s.namespace)})
	})
}
