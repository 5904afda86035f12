package topology

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	allowedAnnotation = "rabbitmq.com/topology-allowed-namespaces"
	addressAnnotation = "rabbitmq.com/operator-connection-uri"
)

// reference names a broker by its RabbitmqCluster or by a connection Secret.
type reference struct{ Namespace, Cluster, Secret string }

func referenceOf(object Object) reference {
	given, _ := object.Topology()
	ref := reference{Namespace: cmp.Or(given.Namespace, object.GetNamespace()), Cluster: given.Name}
	if given.ConnectionSecret != nil {
		ref.Secret = given.ConnectionSecret.Name
	}
	return ref
}

func (r reference) String() string {
	if r.Secret != "" {
		return "Secret " + r.Namespace + "/" + r.Secret
	}
	return "RabbitmqCluster " + r.Namespace + "/" + r.Cluster
}

// endpoint is how berth reaches the management API.
type endpoint struct {
	address, username, password string
	// authorities are trusted beside the system's. certificate is the broker's own, and is taken under any name.
	authorities, certificate string
}

// target is what a reference leads to.
type target struct {
	endpoint endpoint
	// obstacle says why the broker cannot be called. With gone, deletions do not wait for it.
	obstacle status.Outcome
	gone     bool
	allowed  string
	// service has the entries that every User's binding shares, and scheme begins its uri.
	service map[string]string
	scheme  string
}

func (t *target) lose(reason, format string, args ...any) {
	t.obstacle, t.gone = status.Waiting(reason, format, args...), true
}

func (p *pass) allows(namespace string) bool {
	return namespace == p.reference.Namespace || slices.ContainsFunc(strings.Split(p.target.allowed, ","), func(allowed string) bool {
		return slices.Contains([]string{namespace, "*"}, strings.TrimSpace(allowed))
	})
}

// secret returns nil if there is none, and has the pass repeated when it changes.
func (p *pass) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	key := client.ObjectKey{Namespace: namespace, Name: name}
	p.reads.Note(p.reference, key)
	return p.secrets.Find(ctx, key)
}

func (p *pass) resolve(ctx context.Context) error {
	if p.reference.Secret == "" {
		return p.resolveCluster(ctx)
	}
	t := &p.target
	secret, err := p.secret(ctx, p.reference.Namespace, p.reference.Secret)
	if secret == nil {
		t.lose("SecretMissing", "%s must exist, with uri, username and password", p.reference)
		return err
	}
	t.allowed = secret.Annotations[allowedAnnotation]
	address := managementAddress(string(secret.Data["uri"]))
	if address == nil {
		t.obstacle = status.Waiting("SecretUnusable", "the key uri of %s must have the management API's address, such as https://mq.example.com:15671", p.reference)
		return nil
	}
	t.endpoint = endpointAt(address, secret)
	t.endpoint.authorities = string(secret.Data[specs.CAKey])
	port := cmp.Or(string(secret.Data["port"]), map[string]string{"http": "5672", "https": "5671"}[address.Scheme])
	t.scheme = "amqp"
	if address.Scheme == "https" && port != "5672" || port == "5671" {
		t.scheme = "amqps"
	}
	t.service = map[string]string{"host": cmp.Or(string(secret.Data["host"]), address.Hostname()), "port": port, specs.CAKey: t.endpoint.authorities}
	return nil
}

// managementAddress returns nil for text that is none.
func managementAddress(text string) *url.URL {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil
	}
	return address
}

// endpointAt moves any credentials out of the address, which messages quote.
func endpointAt(address *url.URL, credentials *corev1.Secret) endpoint {
	password, _ := address.User.Password()
	return endpoint{
		address:  (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String(),
		username: cmp.Or(string(credentials.Data[specs.UsernameKey]), address.User.Username()),
		password: cmp.Or(string(credentials.Data[specs.PasswordKey]), password),
	}
}

func (p *pass) resolveCluster(ctx context.Context) error {
	t := &p.target
	cluster, err := kube.Find[rabbitmqv1.RabbitmqCluster](ctx, p.client, p.reference.Namespace, p.reference.Cluster)
	if cluster == nil {
		t.lose("ClusterMissing", "there is no %s", p.reference)
		return err
	}
	t.allowed = cluster.Annotations[allowedAnnotation]
	b := specs.Broker{RabbitmqCluster: cluster}
	var credentials *corev1.Secret
	if cluster.Status.Binding != nil {
		credentials, err = p.secret(ctx, cluster.Namespace, cluster.Status.Binding.Name)
		if err != nil {
			return err
		}
	}
	override, isOverridden := cluster.Annotations[addressAnnotation]
	available := meta.FindStatusCondition(cluster.Status.Conditions, "ClusterAvailable")
	switch standing := status.ConditionsOf(cluster, &cluster.Status.Conditions).Outcome(); {
	case cluster.DeletionTimestamp != nil:
		t.lose("ClusterMissing", "%s is being deleted", p.reference)
	case b.Replicas() == 0:
		t.lose("ClusterNotReady", "%s has no replicas", p.reference)
	case credentials == nil:
		t.lose("ClusterNotReady", "%s has no credentials: %s", p.reference, standing.Message)
	case isOverridden && managementAddress(override) == nil:
		t.obstacle = status.Waiting("ClusterNotReady", "the annotation %s of %s must be an http or https address", addressAnnotation, p.reference)
	case isOverridden:
		return p.describeCluster(ctx, b, managementAddress(override), credentials)
	case available == nil || available.Status == "False":
		t.obstacle = status.Waiting("ClusterNotReady", "%s has no ready node: %s", p.reference, standing.Message)
	default:
		address, err := p.serviceAddress(ctx, b)
		if address == nil {
			t.lose("ClusterNotReady", "%s has no Service with a management port", p.reference)
			return err
		}
		return p.describeCluster(ctx, b, address, credentials)
	}
	return nil
}

func (p *pass) serviceAddress(ctx context.Context, b specs.Broker) (*url.URL, error) {
	service, err := kube.Find[corev1.Service](ctx, p.live, b.Namespace, b.Name)
	if service == nil {
		return nil, err
	}
	for _, way := range [][2]string{{"management-tls", "https"}, {"management", "http"}} {
		for _, port := range service.Spec.Ports {
			if port.Name == way[0] {
				return &url.URL{Scheme: way[1], Host: fmt.Sprintf("%s:%d", b.Host(), port.Port), Path: b.ManagementPrefix()}, nil
			}
		}
	}
	return nil, nil
}

func (p *pass) describeCluster(ctx context.Context, b specs.Broker, address *url.URL, credentials *corev1.Secret) error {
	t := &p.target
	t.endpoint = endpointAt(address, credentials)
	t.service, t.scheme = b.ServiceEntries(credentials.Data)
	for _, name := range []string{b.Spec.TLS.SecretName, b.Spec.TLS.CASecretName} {
		if secret, err := p.secret(ctx, b.Namespace, name); err != nil {
			return err
		} else if secret != nil {
			t.endpoint.authorities += string(secret.Data[specs.CAKey]) + "\n"
			t.endpoint.certificate = cmp.Or(t.endpoint.certificate, string(secret.Data[corev1.TLSCertKey]))
		}
	}
	t.service[specs.CAKey] = strings.TrimSpace(t.endpoint.authorities)
	return nil
}

func (e endpoint) tlsConfig() *tls.Config {
	address := managementAddress(e.address)
	if address.Scheme != "https" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(e.authorities))
	own, _ := pem.Decode([]byte(e.certificate))
	if own == nil {
		return &tls.Config{RootCAs: roots}
	}
	// A broker's certificate may name only the hosts that its clients use.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		leaf, intermediates := state.PeerCertificates[0], x509.NewCertPool()
		if bytes.Equal(leaf.Raw, own.Bytes) {
			return nil
		}
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: address.Hostname()})
		return err
	}}
}
