package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/version"
)

type versionOutput version.Info

func (v versionOutput) Print(w io.Writer) {
	fmt.Fprintf(w, "berth %s (Kubernetes %s, etcd %s, %s, %s)\n", v.Berth, v.Kubernetes, v.Etcd, v.Go, v.Platform)
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of berth and of the servers inside it", Args: noArgs}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return output.print(cmd, versionOutput(version.Get())) }
	return cmd
}
