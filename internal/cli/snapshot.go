package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func snapshotCommand(controlPlane ControlPlane, store Store) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Back up and restore the hub of berth up",
		Example: `  berth snapshot save hub.snapshot
  berth snapshot restore hub.snapshot && berth up
  berth snapshot diff
  berth snapshot confirm CODE`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(saveCommand(store), restoreCommand(controlPlane, store), diffCommand(), confirmCommand())
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give one FILE, or - for a pipe; see %s --help", cmd.CommandPath())
	}
	return nil
}
