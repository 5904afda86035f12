package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/gslb/withdrawal"
	"berth.dev/berth/internal/runtime/humanize"
)

func withdrawCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "withdraw",
		Short: "Take a site out of its parent zones, before it is switched off",
		Long: `Remove this site's name server from the parent of each of its zones, and wait until
resolvers have forgotten it. Other sites stay, and stop answering with this one's
addresses if they know it only from the parent. berth uninstall does this by itself.`,
		Args: noArgs,
	}
	connection := addClusterFlags(cmd)
	undo := cmd.Flags().Bool("undo", false, "put the site back")
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to wait")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		site, err := connection.connect()
		if err != nil {
			return err
		}
		if *undo {
			count, err := withdrawal.Cancel(ctx, site.client, withdrawal.ByPerson)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "This site returns to %s. berth status shows when the parent has it.\n", humanize.Count(count, "zone"))
			return nil
		}
		zones, err := withdraw(ctx, site.client, withdrawal.ByPerson, *timeout, out)
		if err != nil {
			return fmt.Errorf("%w\nThe withdrawal goes on, until berth withdraw --undo", err)
		}
		if zones == 0 {
			fmt.Fprintln(out, "This site serves no zone.")
		}
		return nil
	}
	return cmd
}

// withdraw returns when no resolver should come to the site any more, with the number of its zones.
func withdraw(ctx context.Context, site client.Client, by string, timeout time.Duration, out io.Writer) (int, error) {
	if err := withdrawal.Request(ctx, site, by); err != nil {
		return 0, err
	}
	var zones []withdrawal.Progress
	err := waitUntil(ctx, timeout, out, func() (string, error) {
		var err error
		zones, err = withdrawal.List(ctx, site)
		if err != nil {
			return "", err
		}
		var waiting []string
		for _, zone := range zones {
			if !zone.Done {
				waiting = append(waiting, zone.Zone+": "+zone.Message)
			}
		}
		return strings.Join(waiting, "; "), nil
	})
	for _, zone := range zones {
		if zone.Unchecked {
			fmt.Fprintln(out, humanize.Printable(zone.Zone+": "+zone.Message+"."))
		} else if zone.Done {
			fmt.Fprintln(out, humanize.Printable(zone.Zone+" is not delegated to this site any more."))
		}
	}
	return len(zones), err
}
