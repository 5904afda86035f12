package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/controlplane/hubapi"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take away a cluster's rights on the hub",
		Long: `Take away a cluster's rights on the hub, at once. It keeps what it runs, and after
five lease periods Placements move its work. berth accept lets it in again.

berth up also ends the watches that the cluster has open. Kubernetes does not, so on an
installed hub they can last until the API server restarts. No set writes to its works meanwhile.`,
	}
	name := addNameArg(cmd, "ManagedCluster")
	connection := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		err = registration.Revoke(cmd.Context(), hub.client, *name)
		if errors.Is(err, registration.ErrNoCluster) {
			return fmt.Errorf("%w; for a person, use berth kubeconfig revoke", err)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is revoked.\n", *name)
		if !(hubapi.Client{Config: hub.config}).IsEmbedded(cmd.Context()) {
			fmt.Fprintln(cmd.OutOrStdout(), "Kubernetes ends no watch that is open. An ordinary one lasts up to an hour, and a hostile member's "+
				"until the API server restarts. It shows edits of the cluster's works, which no set makes from now on.")
		}
		return nil
	}
	return cmd
}
