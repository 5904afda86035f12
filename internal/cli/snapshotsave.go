package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/client-go/rest"

	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/humanize"
)

func saveCommand(store Store) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write all of the hub to a file, whether it runs or not",
		Long: `Write every object of the hub, as it is at one moment, with the keys that its Secrets and
its members need. Whoever can read the file is the hub's administrator, so encrypt it with --recipient.
An earlier snapshot at FILE is replaced once the new one is whole. - writes to standard output.`,
		Args: oneFile,
	}
	connection := addClusterFlags(cmd)
	recipientKeys := cmd.Flags().StringArray("recipient", nil, "encrypt it for this public age `KEY`, or those in this file (repeatable)")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		if err := checkTarget(path, len(*recipientKeys) > 0); err != nil {
			return err
		}
		recipients, err := parseRecipients(*recipientKeys)
		if err != nil {
			return fmt.Errorf("--recipient: %w", err)
		}
		saved, err := fetchSnapshot(cmd, connection, store)
		if err != nil {
			return err
		}
		content, err := snapshot.Encrypt(saved.Bytes(), recipients)
		if err != nil {
			return err
		}
		if path == "-" {
			_, err := cmd.OutOrStdout().Write(content)
			return err
		}
		if err := snapshot.WriteFile(path, content); err != nil {
			return fmt.Errorf("cannot write %s, which is as it was: %w", path, withoutPath(err))
		}
		advice := "It has the hub's keys: keep it secret, and on another machine."
		if len(recipients) > 0 {
			advice = "It is encrypted: keep it on another machine, and the private key apart from both."
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Saved %s to %s (%d KiB). %s\n", humanize.Count(saved.Objects, "object"), path, len(content)>>10, advice)
		return nil
	}
	return cmd
}

func withoutPath(err error) error {
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		return pathErr.Err
	}
	return err
}

// checkTarget refuses to replace any file but an earlier snapshot, since the path may be mistyped.
func checkTarget(path string, isEncrypted bool) error {
	if filepath.Ext(path) == ".age" && !isEncrypted {
		return fmt.Errorf("%s would not be encrypted, whatever its name says: give --recipient, or choose another name", path)
	}
	if path == "-" {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return errors.New("a snapshot is not for a terminal: give a FILE, or a pipe")
		}
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot write %s: %w; make its folder first", path, withoutPath(err))
		}
		return nil
	case err != nil:
		return fmt.Errorf("cannot write %s: %w", path, withoutPath(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is no plain file: give the name of one, or - for a pipe", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot replace %s: %w", path, withoutPath(err))
	}
	defer file.Close()
	start := bufio.NewReader(file)
	// Without its key, only the name tells an encrypted snapshot from another age file, such as an encrypted key.
	if snapshot.IsEncrypted(start) && strings.Contains(filepath.Base(path), "snapshot") {
		if !isEncrypted {
			return fmt.Errorf("%s is encrypted, and its replacement would not be: give --recipient, or choose another name", path)
		}
		return nil
	}
	if _, err := snapshot.FormatOf(start); err != nil {
		return fmt.Errorf("%s exists, and is no snapshot: remove it, or choose another name", path)
	}
	return nil
}

// fetchSnapshot reads the store itself if the hub is stopped.
func fetchSnapshot(cmd *cobra.Command, c *connectionFlags, store Store) (*snapshot.Snapshot, error) {
	server, err := c.connect()
	if err == nil {
		return download(cmd.Context(), server.config)
	}
	dir, dirErr := dataDirOf(c.dataDir)
	if !c.usesDataDir() || dirErr != nil {
		return nil, err
	}
	if !dir.HasState() {
		return nil, fmt.Errorf("%s has no hub: name its directory with --data-dir, or a running one with --kubeconfig", dir)
	}
	release, err := dir.Acquire()
	if err != nil {
		return nil, err
	}
	defer release()
	log, err := logToFiles(cmd, dir, false)
	if err != nil {
		return nil, err
	}
	content, err := store.SaveSnapshot(cmd.Context(), dir, log)
	if err != nil {
		return nil, err
	}
	// The time is only for a metric, and a full disk must not keep anyone from saving the hub.
	_ = dir.SaveLastSnapshot(time.Now())
	return snapshot.Read(bytes.NewReader(content))
}

func download(ctx context.Context, config *rest.Config) (*snapshot.Snapshot, error) {
	body, err := hubapi.Client{Config: config}.Snapshot(ctx)
	if errors.Is(err, hubapi.ErrNotEmbedded) {
		return nil, fmt.Errorf("the API server at %s is not that of berth up: back up a Kubernetes cluster by its own means", config.Host)
	}
	if err != nil {
		return nil, wordForbidden(err, "a snapshot has the hub's keys, so only the kubeconfig in the data directory of berth up may save one")
	}
	defer body.Close()
	saved, err := snapshot.Read(body)
	if err != nil {
		return nil, fmt.Errorf("what the hub sent was not saved: %w", err)
	}
	return saved, nil
}
