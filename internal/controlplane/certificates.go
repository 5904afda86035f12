package controlplane

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/controlplane/kubeconfigs"
	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/internal/runtime/expiry"
	"berth.dev/berth/internal/runtime/kube"
)

// The files that the API server watches, which are written anew at each start.
const (
	serverCertFile = "server.crt"
	serverKeyFile  = "server.key"
	clientCAFile   = "client-ca.crt"
)

const (
	kubeconfigsFile = "kubeconfigs.json"
	agentsFile      = "agents.json"
	// adminEntry is the user's name within the kubeconfig.
	adminEntry = "berth"
)

// certificates keeps the API server's and the administrator's current, under whichever keys the hub has now.
type certificates struct {
	dir      datadir.Dir
	address  string
	hosts    []string
	lifetime time.Duration
	issued   *kubeconfigs.Record

	// writing is held to change the files, or to read several that must fit together.
	writing sync.Mutex
	current atomic.Pointer[pki.Keys]
}

// issueCertificates leaves the administrator's in a draft of the kubeconfig.
func issueCertificates(dir datadir.Dir, keys *pki.Keys, address string, hosts []string) (_ *certificates, err error) {
	c := &certificates{dir: dir, address: address, hosts: slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"})}
	c.current.Store(keys)
	c.lifetime, err = certificateLifetime()
	if err != nil {
		return nil, err
	}
	c.issued, err = kubeconfigs.Open(keys.Path(kubeconfigsFile))
	if err != nil {
		return nil, err
	}
	if err := c.issueServer(); err != nil {
		return nil, err
	}
	admin, err := c.issueAdmin()
	if err != nil {
		return nil, err
	}
	content, err := kube.Kubeconfig(admin, adminEntry, "")
	if err != nil {
		return nil, err
	}
	return c, datadir.WriteFile(dir.DraftKubeconfig(), content)
}

func (c *certificates) keys() *pki.Keys { return c.current.Load() }

// changeKeys takes up the keys that one of their methods returns.
func (c *certificates) changeKeys(change func(*pki.Keys) (*pki.Keys, error)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	changed, err := change(c.keys())
	if err == nil {
		c.current.Store(changed)
	}
	return err
}

// runRenewal polls, because a timer would miss a clock that is set and the time for which the machine sleeps.
func (c *certificates) runRenewal(ctx context.Context) {
	for ticks := time.Tick(min(c.lifetime/30, time.Minute)); ; {
		c.exportKubeconfigExpiry()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := c.renew(); err != nil {
			slog.Error("A certificate cannot be renewed yet", "error", err)
		}
	}
}

// renew replaces those that are old, revoked, or from an earlier authority.
func (c *certificates) renew() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return errors.Join(c.renewServer(), c.renewAdmin(c.dir.DraftKubeconfig()), c.renewAdmin(c.dir.Kubeconfig()))
}

// isDue holds from half of the life on, and for a certificate that the clock has been set back behind.
func (c *certificates) isDue(leaf *x509.Certificate) bool {
	return time.Until(leaf.NotAfter) < c.lifetime/2 || time.Now().Before(leaf.NotBefore) || !c.keys().HasSigned(leaf)
}

func (c *certificates) renewServer() error {
	if chain, err := certutil.CertsFromFile(c.keys().Path(serverCertFile)); err == nil && !c.isDue(chain[0]) {
		return nil
	}
	return c.issueServer()
}

// renewAdmin keeps what else kubectl config has put in the file.
func (c *certificates) renewAdmin(path string) error {
	config, err := clientcmd.LoadFromFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	entry := config.AuthInfos[adminEntry]
	if entry == nil || c.isAdminCurrent(entry.ClientCertificateData) {
		return nil
	}
	admin, err := c.issueAdmin()
	if err != nil {
		return err
	}
	entry.ClientCertificateData, entry.ClientKeyData = admin.CertData, admin.KeyData
	if cluster := config.Clusters[kube.KubeconfigEntry]; cluster != nil {
		cluster.CertificateAuthorityData = admin.CAData
	}
	content, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return datadir.WriteFile(path, content)
}

func (c *certificates) isAdminCurrent(content []byte) bool {
	chain, err := certutil.ParseCertsPEM(content)
	if err != nil || c.isDue(chain[0]) {
		return false
	}
	isRevoked, _ := c.issued.IsRevoked(chain[0])
	return !isRevoked
}

// issueServer also writes the authorities whose clients the server takes.
func (c *certificates) issueServer() error {
	keys := c.keys()
	// With the authority's own name it would pass for self-signed with some clients.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "berth-api-server"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range c.hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := keys.Issue(template, c.lifetime)
	if err != nil {
		return err
	}
	authorities, err := keys.ClientAuthorities()
	if err != nil {
		return err
	}
	err = errors.Join(datadir.WriteFile(keys.Path(clientCAFile), authorities), datadir.WriteFile(keys.Path(serverKeyFile), pair.Key))
	if err != nil {
		return err
	}
	// The certificate comes last, so that it is still due after a failure. The API server takes only a pair that matches.
	if err := datadir.WriteFile(keys.Path(serverCertFile), keys.ServerChain(pair)); err != nil {
		return err
	}
	expiry.APIServer.Set("", "", pair.Leaf.NotAfter)
	return nil
}

func (c *certificates) issueAdmin() (*rest.Config, error) {
	keys := c.keys()
	pair, err := keys.Issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: hubapi.Administrator, Organization: []string{user.SystemPrivilegedGroup}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, c.lifetime)
	if err != nil {
		return nil, err
	}
	if err := c.issued.Add(pair.Leaf); err != nil {
		return nil, err
	}
	expiry.Administrator.Set("", "", pair.Leaf.NotAfter)
	credentials := rest.TLSClientConfig{CAData: keys.AuthorityPEM, CertData: pair.Cert, KeyData: pair.Key}
	return &rest.Config{Host: c.address, TLSClientConfig: credentials}, nil
}

func (c *certificates) listKubeconfigs() []hubapi.Kubeconfigs {
	return c.issued.List(c.keys().Authority, time.Now())
}

// validKubeconfigs leaves out the administrator's.
func (c *certificates) validKubeconfigs() []hubapi.Kubeconfigs {
	return slices.DeleteFunc(c.listKubeconfigs(), func(held hubapi.Kubeconfigs) bool {
		return held.Revoked || held.User == hubapi.Administrator
	})
}

func (c *certificates) validUsers() []string {
	var users []string
	for _, held := range c.validKubeconfigs() {
		users = append(users, held.User)
	}
	return slices.Compact(users)
}

func (c *certificates) exportKubeconfigExpiry() {
	var first time.Time
	for _, held := range c.validKubeconfigs() {
		if first.IsZero() || held.Expires.Before(first) {
			first = held.Expires
		}
	}
	expiry.Kubeconfig.Set("", "", first)
}

// persistentFiles returns all of the hub but its store.
func (c *certificates) persistentFiles() (map[string][]byte, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return persistentFiles(c.dir)
}
