package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/view"
)

// answerTimeout is how long BMCs and agents get to answer a hub that has just started or been edited.
const answerTimeout = 15 * time.Second

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how BMCs and members differ from a restored hub",
		Long: `Show how the servers and members that a restored hub holds differ from what it has, and
what it will do about each once you confirm. Edit the hub until that is what you want.`,
		Args: noArgs,
	}
	connection := addClusterFlags(cmd)
	output := addOutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", answerTimeout, "how long to wait for BMCs and agents that have yet to answer")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		_, diff, err := waitForDiff(cmd, hub.client, *timeout, nil)
		if err != nil {
			return err
		}
		if err := output.print(cmd, diff); err != nil {
			return err
		}
		if *output == formatText && diff.Code != "" {
			fmt.Fprintln(cmd.OutOrStdout(), "\nEdit the hub and look again, or let berth go on as shown:")
			fmt.Fprintf(cmd.OutOrStdout(), "  berth snapshot confirm %s%s\n", diff.Code, connection.asFlags())
		}
		return nil
	}
	return cmd
}

// waitForDiff returns the diff once every BMC and agent has answered, or the time is up.
// If a code is given, it also returns as soon as the diff has that code.
func waitForDiff(cmd *cobra.Command, hub client.Reader, timeout time.Duration, code *string) (
	record *berthv1.HubRestore, diff *restorehold.Diff, err error,
) {
	defer showProgress(cmd.ErrOrStderr(), "waiting for BMCs and agents")()
	start := time.Now()
	err = poll(cmd.Context(), 250*time.Millisecond, func() (bool, error) {
		var err error
		record, diff, err = view.RestoreDiff(cmd.Context(), hub)
		if err != nil {
			return false, err
		}
		hasCode := code != nil && diff.Code == *code
		expectsAnswers := slices.ContainsFunc(diff.Unseen, func(unseen restorehold.Unseen) bool { return unseen.IsPending })
		return hasCode || !expectsAnswers || time.Since(start) >= timeout, nil
	})
	return record, diff, err
}
