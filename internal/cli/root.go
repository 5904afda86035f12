// Package cli holds berth's commands, one to a file. A command parses flags, calls the package that does the work, and prints.
//
// What they share is in connection.go (choosing the server), name.go (arguments), output.go, poll.go, progress.go and log.go.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/options"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/version"
)

const (
	// stopTimeout ends the process if a stop hangs. That loses nothing: berth is safe to kill.
	stopTimeout   = 4 * time.Second
	maxErrorLines = 40
)

// ControlPlane is controlplane.Run, passed in so that this package need not link it.
type ControlPlane func(ctx context.Context, settings options.Options, use func(context.Context, *rest.Config) error) error

// Store has the functions of controlplane that work on a stopped hub, for the same reason.
type Store struct {
	RestoreSnapshot func(ctx context.Context, dir datadir.Dir, from *snapshot.Snapshot, log io.Writer) error
	SaveSnapshot    func(ctx context.Context, dir datadir.Dir, log io.Writer) ([]byte, error)
}

// Main runs the process's command line, and returns its exit status.
func Main(controlPlane ControlPlane, store Store) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// stopTimeout does not apply to what a command leaves for after its return, such as answering DNS.
	returned := make(chan struct{})
	cobra.OnFinalize(sync.OnceFunc(func() { close(returned) }))
	context.AfterFunc(ctx, func() {
		// A second signal now ends the process at once.
		stop()
		select {
		case <-returned:
		case <-time.After(stopTimeout):
			os.Exit(1)
		}
	})
	logTo(io.Discard, false)
	root := New(controlPlane, store)
	err := root.ExecuteContext(ctx)
	if errors.Is(err, errDestructive) {
		return 2
	}
	if err != nil {
		printError(root.ErrOrStderr(), err)
		return 1
	}
	return 0
}

// New returns the root command.
func New(controlPlane ControlPlane, store Store) *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Servers, cluster placement, global load balancing, MySQL and RabbitMQ for your own sites",
		Example: `  berth demo
  berth up -f examples/quickstart
  berth status`,
		Version:       version.Get().Berth,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		upCommand(controlPlane), runCommand(), installCommand(), uninstallCommand(),
		applyCommand(), planCommand(), statusCommand(), explainCommand(), historyCommand(), pageCommand(),
		joinCommand(), acceptCommand(), agentCommand(), revokeCommand(), leaveCommand(),
		rolloutCommand(), drainCommand(), undrainCommand(), withdrawCommand(), promoteCommand(),
		snapshotCommand(controlPlane, store), teamCommand(), kubeconfigCommand(), rotateCommand(),
		demoCommand(), simCommand(), versionCommand(),
	)
	return root
}

// ignoreIfStopped is for a command that runs until Ctrl-C. The errors that the stop causes are no failure.
func ignoreIfStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// printError shortens a long error, but keeps its last line, which says what state things are left in.
func printError(w io.Writer, err error) {
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	if hidden := len(lines) - maxErrorLines - 1; hidden > 0 {
		lines = append(lines[:maxErrorLines], fmt.Sprintf("and %d more", hidden), lines[len(lines)-1])
	}
	for i, line := range lines {
		lines[i] = humanize.Printable(line)
	}
	fmt.Fprintln(w, "berth:", strings.Join(lines, "\n"))
}

// noArgs points out the usual cause of a stray argument.
func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("filename") != nil:
		return fmt.Errorf("unexpected argument %q: put -f before each path", args[0])
	}
	return fmt.Errorf("unexpected argument %q; see %s --help", args[0], cmd.CommandPath())
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func addFilesFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "a manifest `PATH`: a file, a folder, or - for standard input (repeatable)")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
}
