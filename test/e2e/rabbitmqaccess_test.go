//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/test/harness"
)

func (s fixture) secret(name string, entries map[string]string) {
	s.Helper()
	s.Must(s.Hub.Client.Create(s.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name},
		StringData: entries,
	}))
}

func (s fixture) roundTrip(a application) {
	s.Helper()
	s.Eventually(func() error { return a.declare("ping", "classic", 1) })
	s.expect(a, "ping", s.fill(a, "ping", 3), nil)
}

// newAuthority returns a key that its certificates share.
func newAuthority(s fixture) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	return sign(s, template, template, key), key
}

func sign(s fixture, template, issuer *x509.Certificate, key *ecdsa.PrivateKey) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	content, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), key)
	s.Must(err)
	certificate, err := x509.ParseCertificate(content)
	s.Must(err)
	return certificate
}

func TestRabbitMQClusterTLS(t *testing.T) {
	s := newFixture(t)
	host := "mq." + s.Namespace + ".svc"
	s.newBroker(`tls: {secretName: tls}, rabbitmq: {additionalPlugins: [rabbitmq_web_mqtt, rabbitmq_web_stomp, rabbitmq_stream],
  additionalConfig: "default_pass = p#a@s\"s"}`)
	s.awaitBroker("TLSError", "Secret tls must exist")
	authority, key := newAuthority(s)
	certificate := sign(s, &x509.Certificate{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}}, authority, key)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	s.Must(err)
	encode := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	s.secret("tls", map[string]string{
		"tls.crt": encode("CERTIFICATE", certificate.Raw),
		"tls.key": encode("PRIVATE KEY", keyBytes),
		"ca.crt":  encode("CERTIFICATE", authority.Raw),
	})
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host}
	trusting.RootCAs.AddCert(authority)

	check := func(plainIsOpen bool) {
		s.awaitBroker("Running")
		binding, address := s.binding(), harness.Find[corev1.Pod](s, "mq-server-0").Status.PodIP
		s.Must(
			harness.Contains(binding["uri"], "amqps://"),
			harness.Equal("password", binding["password"], `p#a@s"s`),
			harness.Equal("mqtt-port", binding["mqtt-port"], "8883"),
		)
		s.roundTrip(application{binding["uri"], trusting})
		securePorts := map[int]int{5672: 5671, 15672: 15671, 15692: 15691, 1883: 8883, 61613: 61614, 5552: 5551, 15675: 15676, 15674: 15673}
		for plain, secure := range securePorts {
			encrypted, err := tls.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(secure)), trusting)
			s.Must(err)
			_ = encrypted.Close()
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, strconv.Itoa(plain)), time.Minute)
			s.Must(harness.Equal(fmt.Sprint("port ", plain, " is open"), err == nil, plainIsOpen))
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	check(true)
	anonymous := application{s.binding()["uri"], trusting.Clone()}
	trusting.Certificates = []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}
	s.editBroker(`{"tls": {"disableNonTLSListeners": true, "caSecretName": "tls"}}`)
	check(false)
	s.Must(harness.Equal("a client with no certificate is let in", anonymous.declare("ping", "classic", 1) == nil, false))
	s.restartsNothing(func() {
		s.editBroker(`{"tls": {"secretName": "typo"}}`)
		s.awaitBroker("TLSError")
		s.editBroker(`{"tls": {"secretName": "tls"}}`)
	})
}

func TestRabbitMQClusterCredentials(t *testing.T) {
	const password = ` a#b@c 'd' "e" $(f) é\`
	s := newFixture(t)
	s.secret("mq-default-user", map[string]string{"username": "team@shop", "password": password})
	s.newBroker(`persistence: {storage: "0"}, rabbitmq: {envConfig: "EXAMPLE=1", advancedConfig: "[{rabbit, [{channel_max, 55}]}].",
  erlangInetConfig: "{lookup, [native]}."}`)
	s.awaitBroker("Running")
	s.roundTrip(s.application())
	s.Must(harness.Equal("users", s.ctl(0, "rabbitmqctl", "list_users", "--silent"), "team@shop\t[administrator]\n"),
		harness.Contains(s.ctl(0, "rabbitmqctl", "eval", "application:get_env(rabbit, channel_max)."), "55"))

	t.Run("ChangedPasswordAndLostCookie", func(t *testing.T) {
		s := s.in(t)
		cookie := harness.Find[corev1.Secret](s, "mq-erlang-cookie")
		s.restartsNothing(func() {
			s.Must(s.Hub.Client.Delete(t.Context(), cookie))
			s.kubectl("patch", "secret/mq-default-user", "-p", `{"stringData": {"password": "plain"}}`)
			s.Eventually(func() error { return harness.Contains(s.binding()["uri"], ":plain@") })
			s.roundTrip(s.application())
		})
		s.Must(harness.Equal("cookie", harness.Find[corev1.Secret](s, cookie.Name).Data, cookie.Data))
	})
	t.Run("ExternalSecret", func(t *testing.T) {
		s := s.in(t)
		s.secret("mine", map[string]string{"username": "mine", "password": "it's"})
		s.editBroker(`{"secretBackend": {"externalSecret": {"name": "mine"}}}`)
		s.awaitBroker("Running")
		binding := s.binding()
		s.Must(harness.Equal("binding", binding, map[string]string{"username": "mine", "password": "it's"}))
		s.roundTrip(application{uri: fmt.Sprintf("amqp://%s@mq.%s.svc", url.UserPassword(binding["username"], binding["password"]), s.Namespace)})
	})
}
