package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/runtime/podcheck"
	"berth.dev/berth/internal/version"
)

// minTTL is the least that Kubernetes gives a token or a certificate.
const minTTL = 10 * time.Minute

// joinOptions are the flags of berth join.
type joinOptions struct {
	registration.Join

	member   *connectionFlags
	hub      connectionFlags
	image    string
	noDeploy bool
}

func joinCommand() *cobra.Command {
	j := &joinOptions{}
	cmd := &cobra.Command{
		Use:   "join --hub KUBECONFIG --name NAME",
		Short: "Join a cluster to a hub",
		Long: `Join the cluster of --kubeconfig to a hub. The cluster gets a key and a short-lived
token that can only ask for its certificate; the credentials of --hub stay here.
If it has nodes, the agent is deployed there. Then run berth accept on the hub.
Joining again renews the token, and upgrades the agent.`,
		Example: "  berth join --kubeconfig paris.kubeconfig --hub hub.kubeconfig --name paris --label region=eu",
		Args:    noArgs,
		RunE:    j.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&j.hub.kubeconfig, "hub", "", "the hub's `KUBECONFIG`")
	flags.StringVar(&j.hub.overrides.CurrentContext, "hub-context", "", "the `NAME` of that kubeconfig's context to use")
	flags.StringVar(&j.Name, "name", "", "the cluster's `NAME` on the hub")
	flags.StringVar(&j.Server, "hub-url", "", "the `URL` at which the cluster reaches the hub (default that of --hub)")
	flags.StringToStringVar(&j.Labels, "label", nil, "a label for the cluster, as `KEY=VALUE` (repeatable)")
	flags.DurationVar(&j.Lease, "lease", 0, "how often the agent shows that it lives; after five misses its work moves (default 1m)")
	flags.DurationVar(&j.TokenLife, "ttl", time.Hour, "how long the token lasts, within which the cluster must be accepted")
	flags.StringVar(&j.image, "image", "", "the `REF` of berth's image (default the one that the cluster runs, or "+version.Image()+")")
	flags.BoolVar(&j.noDeploy, "no-deploy", false, "deploy no agent, because berth agent will run elsewhere")
	cobra.CheckErr(cmd.MarkFlagRequired("hub"))
	cobra.CheckErr(cmd.MarkFlagRequired("name"))
	j.member = addClusterFlags(cmd)
	return cmd
}

func (j *joinOptions) validate() error {
	if errs := validation.ValidateLabels(j.Labels, field.NewPath("--label")); len(errs) > 0 {
		return errs[0]
	}
	switch {
	case j.Lease != 0 && (j.Lease < time.Second || j.Lease > 24*time.Hour):
		return errors.New("--lease must be from 1s to 24h")
	case j.TokenLife < minTTL:
		return fmt.Errorf("--ttl must be at least %s", minTTL)
	case j.Name == "default" || strings.HasPrefix(j.Name, "kube-") || j.Name == install.DefaultNamespace:
		return fmt.Errorf("a cluster gets the hub's namespace of its name, and %s is taken: choose another --name", j.Name)
	case j.hub.kubeconfig == "":
		return errors.New("--hub needs the path of the hub's kubeconfig")
	}
	return protocol.CheckName(j.Name)
}

func (j *joinOptions) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if err := j.validate(); err != nil {
		return err
	}
	hub, err := j.hub.connect()
	if err != nil {
		return fmt.Errorf("--hub: %w", err)
	}
	member, err := j.member.connect()
	if err != nil {
		return err
	}
	hasNodes, err := podcheck.HasNodes(ctx, member.client)
	if err != nil {
		return err
	}
	deploys := hasNodes && !j.noDeploy
	if err := j.resolveHubAddress(hub.config, deploys); err != nil {
		return err
	}
	cluster, err := j.register(ctx, hub.client, member.client, out)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s has a token for %s that lasts %s.\n", j.Name, j.Server, j.TokenLife)
	if deploys {
		if err := j.deploy(ctx, member); err != nil {
			return err
		}
		fmt.Fprintf(out, "Its agent is deployed in the namespace %s, with the image %s.\n", agent.Namespace, j.image)
	} else {
		fmt.Fprintf(out, "Start its agent, and keep that running:\n  berth agent%s\n", j.member.asFlags())
	}
	if !cluster.Spec.HubAcceptsClient {
		fmt.Fprintf(out, "Admit it:\n  berth accept %s%s\n", j.Name, j.hub.asFlags())
	}
	return nil
}

// register stores a key on the member, and then a token from the hub with which the agent asks for its certificate.
func (j *joinOptions) register(ctx context.Context, hub, member client.WithWatch, out io.Writer) (*clusterv1.ManagedCluster, error) {
	credentials, err := j.Prepare(ctx, hub, member)
	if err != nil {
		return nil, err
	}
	// The key is stored before the hub hears of it, so that a second try is the same agent.
	if err := registration.PrepareMember(ctx, member); err != nil {
		return nil, err
	}
	if err := credentials.Save(ctx, member); err != nil {
		return nil, err
	}
	held, err := j.HoldIfLost(ctx, hub, member, credentials)
	if err != nil {
		return nil, err
	}
	if held {
		fmt.Fprintf(out, "%s has works from before the hub was restored, and keeps them until you confirm: see berth snapshot diff.\n", j.Name)
	}
	cluster, err := j.Invite(ctx, hub, &credentials)
	if err != nil {
		return nil, err
	}
	if err := credentials.Save(ctx, member); err != nil {
		return nil, err
	}
	return cluster, nil
}

func (j *joinOptions) deploy(ctx context.Context, member *server) error {
	running, err := registration.DeployedImage(ctx, member.client)
	if err != nil {
		return err
	}
	j.image = cmp.Or(j.image, running, version.Image())
	return registration.Deploy(ctx, member.config, j.image)
}

// resolveHubAddress works out how the member reaches the hub, and refuses an address that is sure to fail.
func (j *joinOptions) resolveHubAddress(hub *rest.Config, inPod bool) error {
	config, err := anonymousConfig(hub, j.Server)
	if err != nil {
		return fmt.Errorf("--hub-url: %w", err)
	}
	j.Server = config.Host
	j.ServerName = config.ServerName
	j.Authority = string(config.CAData)
	// anonymousConfig has checked the URL.
	address, _ := url.Parse(j.Server)
	isLoopback := address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
	if inPod && isLoopback {
		return fmt.Errorf("no pod can reach the hub at %s: start it with berth up --listen 0.0.0.0:7443 --tls-san HOST, "+
			"and give --hub-url https://HOST:7443", j.Server)
	}
	return nil
}
