package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

type kubeconfigList []hubapi.Kubeconfigs

func (l kubeconfigList) Print(w io.Writer) {
	lines := [][]string{{"user", "groups", "kubeconfigs", "last ends", "status"}}
	for _, held := range l {
		ends := held.Expires.Local().Format(time.DateTime)
		lines = append(lines, []string{held.User, strings.Join(held.Groups, ","), strconv.Itoa(held.Count), ends, held.State()})
	}
	report.Columns(w, lines)
}

func listKubeconfigsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List who holds a kubeconfig of this hub",
		Args:  noArgs,
	}
	connection := addClusterFlags(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		held, err := hubapi.Client{Config: server.config}.Kubeconfigs(cmd.Context())
		if err != nil {
			return wordKubeconfigsError(err)
		}
		return output.print(cmd, kubeconfigList(held))
	}
	return cmd
}

func revokeKubeconfigsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke USER",
		Short: "End all of a user's kubeconfigs",
		Long: `End all the kubeconfigs that a user has now, and the watches that they have open.
The user's roles stay, and a kubeconfig that you print later works.
For ` + hubapi.Administrator + `, every copy ends, and the data directory gets a new one.`,
		Args: oneName,
	}
	connection := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		user := args[0]
		held, err := hubapi.Client{Config: server.config}.Revoke(cmd.Context(), user)
		if err != nil {
			return wordKubeconfigsError(err)
		}
		if len(held) == 0 {
			return fmt.Errorf("%q has no kubeconfig on record, and berth kubeconfig list shows who has; "+
				"one that an earlier release of berth printed for that name is revoked all the same", user)
		}
		count := 0
		for _, some := range held {
			if !some.Revoked {
				count += some.Count
			}
		}
		if count == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "The kubeconfigs of %s were revoked already.\n", humanize.Printable(user))
			return nil
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s of %s.\n", humanize.Count(count, "kubeconfig"), humanize.Printable(user))
		if user == hubapi.Administrator {
			fmt.Fprintln(cmd.OutOrStdout(), "The data directory has a new one. Whoever had a copy could also save the hub's keys: "+
				"if you do not trust them, run berth rotate.")
		}
		return nil
	}
	return cmd
}

func wordKubeconfigsError(err error) error {
	if errors.Is(err, hubapi.ErrNotEmbedded) {
		return fmt.Errorf("%w, and Kubernetes can neither list nor revoke certificates: delete the user's role bindings", err)
	}
	return wordForbidden(err, "only the hub's administrator may list and revoke kubeconfigs")
}
