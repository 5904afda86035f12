package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept NAME",
		Short: "Admit a cluster that has joined the hub",
		Long:  "Admit a cluster, so that its agent gets a certificate and the rights to its own works, and wait until it reports.",
	}
	name, connection := addNameArg(cmd, "ManagedCluster"), addClusterFlags(cmd)
	agent := cmd.Flags().String("agent", "", "the `ID` of the agent to admit, if several of Open Cluster Management's have asked")
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long to wait for its agent; 0 does not wait")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		if err := registration.Accept(cmd.Context(), hub.client, *name, *agent); err != nil {
			return err
		}
		state := "accepted"
		if *timeout > 0 {
			state, err = "accepted, and available", awaitCluster(cmd.Context(), hub.client, *name, *timeout, newProgress(cmd.OutOrStdout()))
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is %s.\n", *name, state)
		}
		return err
	}
	return cmd
}

func awaitCluster(ctx context.Context, hub client.Reader, name string, timeout time.Duration, progress *progress) error {
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		cluster, err := registration.FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		outcome := fleet.ClusterOutcome(cluster)
		if outcome.State == status.StateReady || outcome.Reason == drain.ReasonDrained || outcome == restorehold.Outcome && protocol.IsAvailable(cluster) {
			return nil
		}
		progress.waiting(outcome.Message)
		if time.Since(start) > timeout || outcome.State == status.StateFailed || outcome.Reason == fleet.ReasonNotIssued {
			return fmt.Errorf("%s is accepted, but not yet available: %s", name, outcome.Message)
		}
	}
}
