package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/view"
)

// answerTime is how long BMCs and agents get to answer a hub that has just started or been edited.
const answerTime = 15 * time.Second

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how BMCs and members differ from a restored hub",
		Long: `Show how the servers and members that a restored hub holds differ from what it has, and
what it will do about each once you confirm. Edit the hub until that is what you want.`,
		Args: noArgs,
	}
	connection, output := addClusterFlags(cmd), addOutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", answerTime, "how long to wait for BMCs and agents that have yet to answer")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		_, diff, err := awaitDiff(cmd, hub.client, *timeout, func(*restorehold.Diff) bool { return false })
		if err != nil {
			return err
		}
		if err := output.print(cmd, diff); err != nil || *output != "" || diff.Code == "" {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "\nEdit the hub and look again, or let berth go on as shown:\n  berth snapshot confirm %s%s\n", diff.Code, connection.asFlags())
		return nil
	}
	return cmd
}

// awaitDiff returns once all have answered, the time is up, or the diff is enough.
func awaitDiff(cmd *cobra.Command, hub client.Reader, timeout time.Duration, isEnough func(*restorehold.Diff) bool) (*berthv1.HubRestore, *restorehold.Diff, error) {
	defer tellWhile(cmd.ErrOrStderr(), "waiting for BMCs and agents")()
	for start := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		record, diff, err := view.Compare(cmd.Context(), hub)
		if err != nil || isEnough(diff) || time.Since(start) >= timeout || !slices.ContainsFunc(diff.Unseen, func(unseen restorehold.Unseen) bool { return unseen.Soon }) {
			return record, diff, err
		}
	}
}

func confirmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm CODE",
		Short: "Let a restored hub act, as berth snapshot diff has shown",
		Long: `Let a restored hub act on its servers and members. CODE is the one that berth snapshot diff
printed. It is refused if anything has come to differ since.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the CODE that berth snapshot diff prints below the differences")
			}
			return nil
		},
	}
	connection := addClusterFlags(cmd)
	includeUnseen := cmd.Flags().Bool("include-unseen", false, "also let go of the servers and clusters that could not be compared")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		record, diff, err := awaitDiff(cmd, hub.client, answerTime, func(diff *restorehold.Diff) bool { return diff.Code == args[0] })
		switch {
		case err != nil:
			return err
		case diff.Code == "":
			fmt.Fprintln(cmd.OutOrStdout(), "The restore is confirmed already, and nothing is held.")
			return nil
		case diff.Code != args[0]:
			return fmt.Errorf("nothing is confirmed, since %s is not the code of what differs now: see berth snapshot diff%s", args[0], connection.asFlags())
		case *includeUnseen:
			diff.Unseen = nil
		}
		err = kube.Patch(cmd.Context(), hub.client, record, func() {
			record.Spec.Confirmed, record.Spec.Servers, record.Spec.Clusters = true, diff.UnseenOf("Server"), diff.UnseenOf("ManagedCluster")
		})
		if err != nil {
			return fmt.Errorf("nothing is confirmed: %w", err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Confirmed: berth goes on as shown.")
		if held := slices.Concat(record.Spec.Servers, record.Spec.Clusters); len(held) > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "Still held: %s. Run berth snapshot diff again when they can be compared.\n", humanize.List(held))
		}
		return nil
	}
	return cmd
}
