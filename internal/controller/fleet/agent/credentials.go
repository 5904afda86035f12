package agent

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// Where the member keeps its credentials.
const (
	Namespace  = "berth-agent"
	SecretName = "hub"
)

// ErrNotJoined means that the member has no credentials.
var ErrNotJoined = errors.New("this cluster has joined no hub: run berth join")

// Credentials are all that a member knows of its hub.
type Credentials struct {
	Cluster, Agent string
	// HubHash tells this hub's works from another's.
	HubHash            string
	Server, ServerName string
	// Authority and the rest are PEM, but for the token.
	Authority string
	// Token and JoinKey get a first certificate. The token is dropped once it has.
	Token, JoinKey   string
	Certificate, Key string

	version string
}

func (c *Credentials) fields() map[string]*string {
	return map[string]*string{
		"cluster": &c.Cluster, "agent": &c.Agent, "hub-hash": &c.HubHash, "server": &c.Server, "server-name": &c.ServerName,
		"ca.crt": &c.Authority, "token": &c.Token, "join.key": &c.JoinKey, "tls.crt": &c.Certificate, "tls.key": &c.Key,
	}
}

// Load reads the member's Secret.
func Load(ctx context.Context, member client.Reader) (Credentials, error) {
	return load(ctx, member, SecretName)
}

func load(ctx context.Context, member client.Reader, name string) (c Credentials, _ error) {
	secret, err := kube.Find[corev1.Secret](ctx, member, Namespace, name)
	if err != nil {
		return c, err
	} else if secret == nil {
		return c, ErrNotJoined
	}
	for key, field := range c.fields() {
		*field = string(secret.Data[key])
	}
	c.version = secret.ResourceVersion
	if c.Cluster == "" || c.Server == "" || c.HubHash == "" {
		return c, fmt.Errorf("the Secret %s/%s is incomplete: delete it, and run berth join again", Namespace, name)
	}
	return c, nil
}

// Save fails if the Secret has changed since it was read.
func (c *Credentials) Save(ctx context.Context, member client.Client) error {
	return c.save(ctx, member, SecretName)
}

func (c *Credentials) save(ctx context.Context, member client.Client, name string) (err error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, ResourceVersion: c.version}, Data: map[string][]byte{}}
	for key, field := range c.fields() {
		if *field != "" {
			secret.Data[key] = []byte(*field)
		}
	}
	if c.version == "" {
		err = member.Create(ctx, secret)
	} else {
		err = member.Update(ctx, secret)
	}
	c.version = secret.ResourceVersion
	return err
}

// NewIdentity makes the first key, and names the agent after it.
func (c *Credentials) NewIdentity() error {
	content, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	key, err := parseKey(string(content))
	if err != nil {
		return err
	}
	c.JoinKey, c.Certificate, c.Key = string(content), "", ""
	c.Agent, err = protocol.AgentOf(key.Public())
	return err
}

func parseKey(content string) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM([]byte(content))
	if err != nil {
		return nil, err
	}
	return key.(crypto.Signer), nil
}

// leaf returns nil if there is no certificate.
func (c *Credentials) leaf() *x509.Certificate {
	if chain, err := certutil.ParseCertsPEM([]byte(c.Certificate)); err == nil {
		return chain[0]
	}
	return nil
}

// Config reaches the hub with the token while there is one, and else with the certificate.
func (c *Credentials) Config() *rest.Config {
	config := &rest.Config{Host: c.Server, BearerToken: c.Token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.Authority), ServerName: c.ServerName}}
	if c.Token == "" {
		config.CertData, config.KeyData = []byte(c.Certificate), []byte(c.Key)
	}
	return kube.Configure(config)
}
