package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/fleet"
	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/enrol"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/restore"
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
		if err := enrol.Accept(cmd.Context(), hub.client, *name, *agent); err != nil {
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
		cluster, err := enrol.FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		outcome := fleet.Standing(cluster)
		if outcome.State == kube.StateReady || outcome.Reason == drain.ReasonDrained || outcome == restore.Held && protocol.IsAvailable(cluster) {
			return nil
		}
		if progress.waiting(outcome.Message); time.Since(start) > timeout || outcome.State == kube.StateFailed || outcome.Reason == fleet.ReasonNotIssued {
			return fmt.Errorf("%s is accepted, but not yet available: %s", name, outcome.Message)
		}
	}
}
