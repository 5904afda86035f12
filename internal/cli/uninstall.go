package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/apply"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove berth from a Kubernetes cluster, and keep all data",
		Long: `Remove berth's pods, Services and permissions. The namespace, the CRDs, your
objects, and the brokers and volumes that berth made for them all stay.`,
		Args: noArgs,
	}
	connection := addConnectionFlags(cmd, "berth's `NAMESPACE` (default the one that it is in)")
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, namespace, err := installedIn(cmd.Context(), connection)
		if err != nil {
			return err
		}
		results, err := cluster.Uninstall(cmd.Context(), namespace)
		if err == nil && len(results) == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "berth is not installed in the namespace %s.\n", namespace)
		} else if err == nil {
			defer fmt.Fprintln(cmd.ErrOrStderr(), "The CRDs and your objects stay, and brokers keep running. DNS is no longer answered here.\n"+
				"Deleting an object that has a finalizer of berth's waits until berth is installed again.")
		}
		return cmp.Or(err, output.print(cmd, applied{append([]apply.Result{}, results...)}))
	}
	return cmd
}
