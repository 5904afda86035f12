package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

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
		code := args[0]
		record, diff, err := waitForDiff(cmd, hub.client, answerTimeout, &code)
		switch {
		case err != nil:
			return err
		case diff.Code == "":
			fmt.Fprintln(cmd.OutOrStdout(), "The restore is confirmed already, and nothing is held.")
			return nil
		case diff.Code != code:
			return fmt.Errorf("nothing is confirmed, since %s is not the code of what differs now: see berth snapshot diff%s",
				code, connection.asFlags())
		case *includeUnseen:
			diff.Unseen = nil
		}
		err = kube.Patch(cmd.Context(), hub.client, record, func() {
			record.Spec.Confirmed = true
			record.Spec.Servers = diff.UnseenOf("Server")
			record.Spec.Clusters = diff.UnseenOf("ManagedCluster")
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
