package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/kube"
)

const contactTimeout = 10 * time.Second

// connection holds the flags that choose an API server. It never falls back to
// ~/.kube/config, which may well be production.
type connection struct {
	kubeconfig, dataDir string
	overrides           clientcmd.ConfigOverrides
}

func addConnectionFlags(cmd *cobra.Command, namespaceUsage string) *connection {
	c := addClusterFlags(cmd)
	cmd.Flags().VarP((*namespaceFlag)(&c.overrides.Context.Namespace), "namespace", "n", namespaceUsage)
	return c
}

// addClusterFlags is for commands that have no use for a namespace.
func addClusterFlags(cmd *cobra.Command) *connection {
	c := &connection{}
	flags := cmd.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default $KUBECONFIG, then that of berth up)")
	flags.StringVar(&c.dataDir, "data-dir", "", "use the kubeconfig of the berth up that runs in `DIR`")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "the `NAME` of the kubeconfig's context to use")
	cmd.MarkFlagsMutuallyExclusive("kubeconfig", "data-dir")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	return c
}

// asFlags repeats the flags, for a command that is suggested.
func (c *connection) asFlags() (flags string) {
	for _, flag := range [][2]string{{"kubeconfig", c.kubeconfig}, {"data-dir", c.dataDir}, {"context", c.overrides.CurrentContext}} {
		if flag[1] != "" {
			flags += " --" + flag[0] + " " + shellQuote(flag[1])
		}
	}
	return flags
}

// server is an API server that has answered.
type server struct {
	config *rest.Config
	client client.WithWatch
	// namespace is that of -n, or else of the context.
	namespace string
}

func (c *connection) connect() (*server, error) {
	rules, err := c.loadingRules()
	if err != nil {
		return nil, err
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	s := &server{}
	s.config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s is missing or names no server: start berth up, or give another with --kubeconfig", rules.GetDefaultFilename())
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	s.namespace, _, err = loader.Namespace()
	if err != nil {
		return nil, err
	}
	err = followRenewals(s.config, func() (*rest.Config, error) {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides).ClientConfig()
	})
	if err != nil {
		return nil, err
	}
	if err := contact(kube.Configure(s.config)); err != nil {
		return nil, err
	}
	s.client, err = kube.NewClient(s.config)
	return s, err
}

func (c *connection) loadingRules() (*clientcmd.ClientConfigLoadingRules, error) {
	fromEnvironment := os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
	switch {
	case c.kubeconfig != "":
		return &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}, nil
	case c.dataDir == "" && fromEnvironment != "":
		return &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(fromEnvironment)}, nil
	}
	dir, err := dataDirOf(c.dataDir)
	if err == nil {
		_, err = os.Stat(dir.Kubeconfig())
		if err == nil {
			return &clientcmd.ClientConfigLoadingRules{ExplicitPath: dir.Kubeconfig()}, nil
		}
		err = fmt.Errorf("berth up is not running in %s: start it, or name a server with --kubeconfig or KUBECONFIG", dir)
	}
	if _, notInPod := rest.InClusterConfig(); notInPod == nil && c.dataDir == "" {
		// With no files, the loader uses the pod's service account.
		return &clientcmd.ClientConfigLoadingRules{}, nil
	}
	return nil, err
}

func dataDirOf(flag string) (datadir.Dir, error) {
	if flag == "" {
		return datadir.Default()
	}
	path, err := filepath.Abs(flag)
	return datadir.Dir(path), err
}

// contact gives one plain error for a server that is away, before any command trips over that.
func contact(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.Timeout = contactTimeout
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err == nil {
		_, err = versions.ServerVersion()
	}
	var network *net.OpError
	switch {
	case errors.As(err, &network):
		return fmt.Errorf("cannot reach the API server at %s: %w; start berth up, or name another server with --kubeconfig", config.Host, network.Err)
	case err != nil:
		return fmt.Errorf("cannot use the API server at %s: %w", config.Host, err)
	}
	return nil
}
