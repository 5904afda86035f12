package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/rest"

	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/internal/runtime/kube"
)

const loopbackUser = "system:berth"

// ownUsers are those of this process.
var ownUsers = []string{loopbackUser, user.APIServerUser}

// loopbackAuth is how this process reaches its own API server. Its clients hold their credentials for good, so those
// have no end: a token, and a certificate for the server to show. Both secrets are in memory alone, and end with the process.
type loopbackAuth struct {
	config  *rest.Config
	serving pki.Pair
}

func newLoopbackAuth(address string) (*loopbackAuth, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	const name = genericserver.LoopbackClientServerNameOverride
	serving, err := pki.SelfSign(&x509.Certificate{DNSNames: []string{name}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}, key)
	return &loopbackAuth{serving: serving, config: kube.Configure(&rest.Config{
		Host:            address,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: serving.Cert, ServerName: name},
		// A proxy from the environment cannot reach this machine's own listener.
		Proxy: kube.NoProxy,
	})}, err
}

func (l *loopbackAuth) authenticator(audiences authenticator.Audiences) authenticator.Request {
	return authenticatorfactory.NewFromTokens(map[string]*user.DefaultInfo{
		l.config.BearerToken: {Name: loopbackUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
	}, audiences)
}

// replaceLoopback drops the certificate with which the API server knows itself, which ends after three years and has no renewal.
func (l *loopbackAuth) replaceLoopback(server *genericserver.Config) error {
	// The API server has made clients already. They share this transport, through client-go's cache.
	transport, err := rest.TransportFor(server.LoopbackClientConfig)
	if err != nil {
		return err
	}
	trust, err := utilnet.TLSClientConfig(transport)
	if err != nil {
		return err
	}
	if !trust.RootCAs.AppendCertsFromPEM(l.serving.Cert) {
		return errors.New("the loopback certificate is unreadable")
	}
	server.LoopbackClientConfig.CAData = l.serving.Cert
	content, err := dynamiccertificates.NewStaticSNICertKeyContent("loopback", l.serving.Cert, l.serving.Key, l.config.ServerName)
	server.SecureServing.SNICerts = []dynamiccertificates.SNICertKeyContentProvider{content}
	return err
}

// dropLoopbackCheck removes the health check that fails on the day on which the dropped certificate would have ended.
func dropLoopbackCheck(server *genericserver.Config) {
	isIt := func(check healthz.HealthChecker) bool { return check.Name() == "loopback-serving-certificate" }
	server.HealthzChecks = slices.DeleteFunc(slices.Clone(server.HealthzChecks), isIt)
	server.LivezChecks = slices.DeleteFunc(slices.Clone(server.LivezChecks), isIt)
}
