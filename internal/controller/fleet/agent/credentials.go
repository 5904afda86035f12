package agent

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// Where the member keeps its credentials.
const (
	Namespace  = api.AgentNamespace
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

	// resourceVersion is that of the Secret, and is empty until that exists.
	resourceVersion string
}

// fields returns the fields by their keys in the Secret.
func (c *Credentials) fields() map[string]*string {
	return map[string]*string{
		"cluster":     &c.Cluster,
		"agent":       &c.Agent,
		"hub-hash":    &c.HubHash,
		"server":      &c.Server,
		"server-name": &c.ServerName,
		"ca.crt":      &c.Authority,
		"token":       &c.Token,
		"join.key":    &c.JoinKey,
		"tls.crt":     &c.Certificate,
		"tls.key":     &c.Key,
	}
}

// Load reads the member's Secret.
func Load(ctx context.Context, member client.Reader) (Credentials, error) {
	return loadFrom(ctx, member, SecretName)
}

func loadFrom(ctx context.Context, member client.Reader, secretName string) (Credentials, error) {
	secret, err := kube.Find[corev1.Secret](ctx, member, Namespace, secretName)
	if err != nil {
		return Credentials{}, err
	}
	if secret == nil {
		return Credentials{}, ErrNotJoined
	}
	c := Credentials{resourceVersion: secret.ResourceVersion}
	for key, field := range c.fields() {
		*field = string(secret.Data[key])
	}
	if c.Cluster == "" || c.Server == "" || c.HubHash == "" {
		return c, fmt.Errorf("the Secret %s/%s is incomplete: delete it, and run berth join again", Namespace, secretName)
	}
	return c, nil
}

// Save fails if the Secret has changed since it was read.
func (c *Credentials) Save(ctx context.Context, member client.Client) error {
	return c.saveTo(ctx, member, SecretName)
}

func (c *Credentials) saveTo(ctx context.Context, member client.Client, secretName string) error {
	secret := secretNamed(secretName)
	secret.ResourceVersion = c.resourceVersion
	secret.Data = map[string][]byte{}
	for key, field := range c.fields() {
		if *field != "" {
			secret.Data[key] = []byte(*field)
		}
	}
	var err error
	if c.resourceVersion == "" {
		err = member.Create(ctx, secret)
	} else {
		err = member.Update(ctx, secret)
	}
	c.resourceVersion = secret.ResourceVersion
	return err
}

func secretNamed(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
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
	c.JoinKey = string(content)
	c.Certificate = ""
	c.Key = ""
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

// hasCertificateAt reports whether there is a certificate that has not run out by then.
func (c *Credentials) hasCertificateAt(now time.Time) bool {
	leaf := c.leaf()
	return leaf != nil && !now.After(leaf.NotAfter)
}

// Config reaches the hub with the token while there is one, and else with the certificate.
func (c *Credentials) Config() *rest.Config {
	config := &rest.Config{
		Host:            c.Server,
		BearerToken:     c.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.Authority), ServerName: c.ServerName},
	}
	if c.Token == "" {
		config.CertData = []byte(c.Certificate)
		config.KeyData = []byte(c.Key)
	}
	return kube.Configure(config)
}
