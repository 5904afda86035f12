package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controller/fleet/agent"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run the agent of a cluster that has joined a hub",
		Long:  "Run the agent of the cluster of --kubeconfig. It finds its hub in what berth join has stored there, and only dials out.",
		Args:  noArgs,
	}
	var options agent.Options
	connection := addClusterFlags(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&options.RenewEvery, "renew-every", 0,
		"how often to get a new key and certificate (default when a quarter of its life is left)")
	flags.DurationVar(&options.EvictAfter, "evict-after", time.Hour, "how long to keep the objects of a work that has vanished from the hub")
	verbose := flags.BoolP("verbose", "v", false, "write the full log to standard error")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.RenewEvery < 0 || options.EvictAfter < 0 {
			return errors.New("--renew-every and --evict-after cannot be negative")
		}
		member, err := connection.connect()
		if err != nil {
			return err
		}
		logTo(cmd.ErrOrStderr(), *verbose)
		silenceLogOnStop(cmd.Context())
		options.Out = cmd.OutOrStdout()
		return agent.Run(cmd.Context(), member.config, member.client, options)
	}
	return cmd
}
