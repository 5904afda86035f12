package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/kube"
)

const maxTTL = 365 * 24 * time.Hour

func kubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig USER",
		Short: "Print a kubeconfig for a named user",
		Long: `Print a kubeconfig with a new certificate for a user, who can do only what RBAC
grants to that name or those groups. berth kubeconfig revoke ends it before its time.
The certificate is not renewed: kubectl warns near its end, and you print another.`,
		Example: `  berth kubeconfig deployer --server https://hub.example.com:7443 > deployer.kubeconfig
  kubectl create rolebinding deployer -n shop --clusterrole edit --user deployer`,
		Args: oneName,
	}
	cmd.AddCommand(listKubeconfigsCommand(), revokeKubeconfigsCommand())
	connection := addConnectionFlags(cmd, "the `NAMESPACE` that the user's commands default to")
	flags := cmd.Flags()
	groups := flags.StringArray("group", nil, "a `GROUP` that the user is in (repeatable)")
	ttl := flags.Duration("ttl", 30*24*time.Hour, "how long the certificate lasts")
	address := flags.String("server", "", "the `URL` at which the user reaches the hub (default the one used here)")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *ttl < minTTL || *ttl > maxTTL {
			return fmt.Errorf("--ttl must be from %s to %s", minTTL, maxTTL)
		}
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		config, err := anonymousConfig(hub.config, *address)
		if err != nil {
			return fmt.Errorf("--server: %w", err)
		}
		config.CertData, config.KeyData, err = registration.IssueUser(cmd.Context(), hub.client, args[0], *groups, *ttl)
		if err != nil {
			return err
		}
		content, err := kube.Kubeconfig(config, args[0], connection.explicitNamespace())
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(content)
		return err
	}
	return cmd
}
