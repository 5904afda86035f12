package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/manager"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controllers against an existing API server",
		Long:  "Run the controllers, in all namespaces, against an API server that has berth's CRDs.",
		Args:  noArgs,
	}
	connection := addConnectionFlags(cmd, "the `NAMESPACE` of the leader's lease")
	serving := addServingFlags(cmd)
	leaderElect := cmd.Flags().Bool("leader-elect", false, "act only while holding a lease, so that several replicas can run")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		options, err := serving.open(ctx, "")
		if err != nil {
			return err
		}
		server, err := connection.connect()
		if err != nil {
			return err
		}
		if *leaderElect {
			options.LeaseNamespace = server.namespace
		}
		logTo(cmd.ErrOrStderr(), serving.verbose)
		silenceLogOnStop(ctx)
		mgr, err := manager.New(ctx, server.config, options)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "berth is running against", server.config.Host)
		serving.print(cmd.OutOrStdout(), options)
		err = mgr.Run(ctx)
		return ignoreIfStopped(ctx, err)
	}
	return cmd
}
