package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"filippo.io/age"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/options"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

func restoreCommand(controlPlane ControlPlane, store Store) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data directory from a snapshot",
		Long: `Check a snapshot, and make a data directory of it for berth up. - reads standard input.

A snapshot is older than the world. So the hub binds no server, changes no power and has nothing
overwritten or removed on a member until you have seen berth snapshot diff, and confirmed it.`,
		Args: oneFile,
	}
	dataDir := cmd.Flags().String("data-dir", "", "restore to `DIR` (default $XDG_DATA_HOME/berth, or ~/.local/share/berth)")
	replace := cmd.Flags().Bool("replace", false, "move a hub that is in the directory to a folder in it")
	identityFiles := cmd.Flags().StringArray("identity", nil, "a `FILE` with the private age key of an encrypted snapshot (repeatable)")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := dataDirOf(*dataDir)
		if err != nil {
			return err
		}
		identities, err := readIdentities(*identityFiles)
		if err != nil {
			return fmt.Errorf("--identity: %w", err)
		}
		from, err := readSnapshot(args[0], cmd.InOrStdin(), identities)
		if err != nil {
			return fmt.Errorf("nothing was restored from %s: %w", args[0], err)
		}
		movedTo, err := dir.Restore(from.Files, *replace, func(draft datadir.Dir) error {
			if err := fillDataDir(cmd, controlPlane, store, draft, from); err != nil {
				return fmt.Errorf("nothing was restored from %s: %w", args[0], err)
			}
			return nil
		})
		if movedTo != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "The hub that was there is now in %s.\n", movedTo)
		}
		if err != nil {
			return err
		}
		connection := connectionFlags{dataDir: *dataDir}
		return printRestored(cmd.OutOrStdout(), from, dir, connection.asFlags())
	}
	return cmd
}

func readSnapshot(path string, from io.Reader, identities []age.Identity) (*snapshot.Snapshot, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, withoutPath(err)
		}
		defer file.Close()
		from = file
	}
	from, err := snapshot.Decrypt(from, identities)
	if err != nil {
		return nil, err
	}
	read, err := snapshot.Read(from)
	if err != nil {
		return nil, withoutPath(err)
	}
	return read, datadir.CheckPersistentFiles(read.Files)
}

// fillDataDir writes the snapshot's objects to the directory's store, checks them, and puts the hub on hold.
// For that it serves the API with no controllers, on a port that no member knows.
func fillDataDir(cmd *cobra.Command, controlPlane ControlPlane, store Store, dir datadir.Dir, from *snapshot.Snapshot) error {
	ctx := cmd.Context()
	defer logTo(io.Discard, false)
	log, err := logToFiles(cmd, dir, false)
	if err != nil {
		return err
	}
	if err := store.RestoreSnapshot(ctx, dir, from, log); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	settings := options.Options{Dir: dir, Listener: listener, Hosts: []string{"127.0.0.1"}, Out: io.Discard, Log: log}
	return controlPlane(ctx, settings, func(ctx context.Context, config *rest.Config) error { return verifyAndHold(ctx, config, from) })
}

// verifyAndHold first reads all that is encrypted, which fails unless the snapshot's key fits.
func verifyAndHold(ctx context.Context, config *rest.Config, from *snapshot.Snapshot) error {
	hub, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	if err := errors.Join(hub.List(ctx, &corev1.SecretList{}), hub.List(ctx, &metalv1.BMCSecretList{})); err != nil {
		return fmt.Errorf("its Secrets cannot be read: %w", err)
	}
	return controller.Hold(ctx, hub, from.SavedAt)
}

func printRestored(w io.Writer, from *snapshot.Snapshot, dir datadir.Dir, flags string) error {
	savedAt := from.SavedAt.UTC().Format(restorehold.TimeLayout)
	fmt.Fprintf(w, "Restored %s, as they were at %s, to %s.\n", humanize.Count(from.Objects, "object"), savedAt, dir)
	// The restore is done, so the next steps are printed even if the address cannot be read.
	address, err := dir.Address()
	if address.Listen != "" {
		fmt.Fprintf(w, "It will listen at %s, as before. Members that cannot reach it by the address that they know must run berth join again.\n",
			address.Listen)
	}
	fmt.Fprintln(w, "See that the old hub is stopped for good. This one holds its servers and members until you confirm:")
	fmt.Fprintf(w, "  berth up%s\n", flags)
	fmt.Fprintf(w, "  berth snapshot diff%s\n", flags)
	return err
}
