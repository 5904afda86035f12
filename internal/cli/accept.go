package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/status"
)

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept NAME",
		Short: "Admit a cluster that has joined the hub",
		Long:  "Admit a cluster, so that its agent gets a certificate and the rights to its own works, and wait until it reports.",
	}
	name := addNameArg(cmd, "ManagedCluster")
	connection := addClusterFlags(cmd)
	agent := cmd.Flags().String("agent", "", "the `ID` of the agent to admit, if several of Open Cluster Management's have asked")
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long to wait for its agent; 0 does not wait")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		if err := registration.Accept(ctx, hub.client, *name, *agent); err != nil {
			return err
		}
		if *timeout <= 0 {
			fmt.Fprintf(out, "%s is accepted.\n", *name)
			return nil
		}
		if err := waitForCluster(ctx, hub.client, *name, *timeout, out); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s is accepted, and available.\n", *name)
		return nil
	}
	return cmd
}

func waitForCluster(ctx context.Context, hub client.Reader, name string, timeout time.Duration, out io.Writer) error {
	progress := newProgress(out)
	return poll(ctx, 100*time.Millisecond, func() (bool, error) {
		cluster, err := registration.FindCluster(ctx, hub, name)
		if err != nil {
			return false, err
		}
		outcome := fleet.ClusterOutcome(cluster)
		// A cluster that is drained, or held after a restore, is not Ready although its agent reports.
		isHeld := outcome == status.Restored && protocol.IsAvailable(cluster)
		if outcome.State == status.StateReady || outcome.Reason == drain.ReasonDrained || isHeld {
			return true, nil
		}
		progress.waiting(outcome.Message)
		if progress.elapsed() > timeout || outcome.State == status.StateStalled || outcome.Reason == fleet.ReasonNotIssued {
			return false, fmt.Errorf("%s is accepted, but not yet available: %s", name, outcome.Message)
		}
		return false, nil
	})
}
