package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/kube"
)

const connectTimeout = 10 * time.Second

// connectionFlags holds the flags that choose an API server. It never falls back to
// ~/.kube/config, which may well be production.
type connectionFlags struct {
	kubeconfig string
	dataDir    string
	overrides  clientcmd.ConfigOverrides
}

func addConnectionFlags(cmd *cobra.Command, namespaceUsage string) *connectionFlags {
	c := addClusterFlags(cmd)
	cmd.Flags().VarP((*namespaceFlag)(&c.overrides.Context.Namespace), "namespace", "n", namespaceUsage)
	return c
}

// addClusterFlags is for commands that have no use for a namespace.
func addClusterFlags(cmd *cobra.Command) *connectionFlags {
	c := &connectionFlags{}
	flags := cmd.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default $KUBECONFIG, then that of berth up)")
	flags.StringVar(&c.dataDir, "data-dir", "", "use the kubeconfig of the berth up that runs in `DIR`")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "the `NAME` of the kubeconfig's context to use")
	cmd.MarkFlagsMutuallyExclusive("kubeconfig", "data-dir")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	return c
}

// explicitNamespace is the value of -n, and is empty if that was not given.
func (c *connectionFlags) explicitNamespace() string { return c.overrides.Context.Namespace }

// usesDataDir reports whether the kubeconfig is that of a data directory, and not one that a flag or KUBECONFIG names.
func (c *connectionFlags) usesDataDir() bool {
	if c.kubeconfig != "" {
		return false
	}
	return c.dataDir != "" || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == ""
}

// asFlags repeats the flags that were given, each after a space, for a command that is suggested to the user.
func (c *connectionFlags) asFlags() string {
	var flags strings.Builder
	add := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&flags, " --%s %s", name, shellQuote(value))
		}
	}
	add("kubeconfig", c.kubeconfig)
	add("data-dir", c.dataDir)
	add("context", c.overrides.CurrentContext)
	return flags.String()
}

// server is an API server that has answered.
type server struct {
	config *rest.Config
	client client.WithWatch
	// namespace is that of -n, or else of the context.
	namespace string
}

func (c *connectionFlags) connect() (*server, error) {
	rules, err := c.loadingRules()
	if err != nil {
		return nil, err
	}
	// A loader reads its files only once.
	newLoader := func() clientcmd.ClientConfig {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	}
	loader := newLoader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s is missing or names no server: start berth up, or give another with --kubeconfig",
			rules.GetDefaultFilename())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	reload := func() (*rest.Config, error) { return newLoader().ClientConfig() }
	if err := reloadCertificates(config, reload); err != nil {
		return nil, err
	}
	kube.Configure(config)
	if err := checkReachable(config); err != nil {
		return nil, err
	}
	live, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	return &server{config: config, client: live, namespace: namespace}, nil
}

func (c *connectionFlags) loadingRules() (*clientcmd.ClientConfigLoadingRules, error) {
	if c.kubeconfig != "" {
		return &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}, nil
	}
	if !c.usesDataDir() {
		paths := filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
		return &clientcmd.ClientConfigLoadingRules{Precedence: paths}, nil
	}
	path, err := kubeconfigIn(c.dataDir)
	if err == nil {
		return &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, nil
	}
	if c.dataDir == "" && isInPod() {
		// With no files, the loader uses the pod's service account.
		return &clientcmd.ClientConfigLoadingRules{}, nil
	}
	return nil, err
}

func isInPod() bool {
	_, err := rest.InClusterConfig()
	return err == nil
}

// kubeconfigIn returns the path of the kubeconfig that berth up writes while it runs.
func kubeconfigIn(dataDirFlag string) (string, error) {
	dir, err := dataDirOf(dataDirFlag)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir.Kubeconfig()); err != nil {
		return "", fmt.Errorf("berth up is not running in %s: start it, or name a server with --kubeconfig or KUBECONFIG", dir)
	}
	return dir.Kubeconfig(), nil
}

func dataDirOf(flag string) (datadir.Dir, error) {
	if flag == "" {
		return datadir.Default()
	}
	path, err := filepath.Abs(flag)
	return datadir.Dir(path), err
}

// checkReachable gives one plain error for a server that does not answer, before a command fails with a more obscure one.
func checkReachable(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.Timeout = connectTimeout
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err == nil {
		_, err = versions.ServerVersion()
	}
	if network, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return fmt.Errorf("cannot reach the API server at %s: %w; start berth up, or name another server with --kubeconfig",
			config.Host, network.Err)
	}
	if _, isOthers := errors.AsType[x509.UnknownAuthorityError](err); isOthers || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("cannot use the API server at %s: %w; the kubeconfig is revoked, is from before berth rotate, "+
			"or is for another hub: get a new one", config.Host, err)
	}
	if err != nil {
		return fmt.Errorf("cannot use the API server at %s: %w", config.Host, err)
	}
	return nil
}

// anonymousConfig returns how others reach a server, with none of the config's credentials.
// If the address is empty, it keeps the config's.
func anonymousConfig(config *rest.Config, address string) (*rest.Config, error) {
	anonymous := rest.AnonymousClientConfig(config)
	if address != "" {
		anonymous.Host = address
		anonymous.ServerName = ""
	}
	parsed, err := url.Parse(anonymous.Host)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, fmt.Errorf("%q is not of the form https://HOST:PORT", anonymous.Host)
	}
	if anonymous.Insecure {
		return nil, errors.New("the hub's kubeconfig skips the check of its certificate: give it the certificate authority")
	}
	if err := rest.LoadTLSFiles(anonymous); err != nil {
		return nil, err
	}
	if address == "" {
		return anonymous, nil
	}
	// An address may be out of reach from here and still be right, so only a wrong certificate is refused.
	err = checkReachable(anonymous)
	if mismatch, isMismatch := errors.AsType[*tls.CertificateVerificationError](err); isMismatch {
		return nil, fmt.Errorf("%w; restart berth up with that name in --tls-san", mismatch.Err)
	}
	return anonymous, nil
}
