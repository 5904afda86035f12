package cli

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"berth.dev/berth/internal/datadir"
)

func snapshotCommand(controlPlane ControlPlane, fill FillStore) *cobra.Command {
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
	cmd.AddCommand(saveCommand(controlPlane), restoreCommand(controlPlane, fill), diffCommand(), confirmCommand())
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give one FILE, or - for a pipe; see %s --help", cmd.CommandPath())
	}
	return nil
}

// inPrivate serves a directory's API with no controllers, on a port that no member knows.
func inPrivate(ctx context.Context, controlPlane ControlPlane, dir datadir.Dir, log io.Writer, use func(context.Context, *rest.Config) error) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	return controlPlane(ctx, dir, listener, []string{"127.0.0.1"}, io.Discard, log, use)
}
