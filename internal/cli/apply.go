package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
)

type applied struct {
	Items []apply.Result `json:"items"`
}

func (a applied) Print(w io.Writer) {
	for _, result := range a.Items {
		fmt.Fprintln(w, result)
	}
}

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f PATH",
		Short: "Create or update objects from manifests",
		Long: `Create or update objects from YAML or JSON, in any order. Every document is
checked first, so one bad document changes nothing. Fields that others set are
taken over.`,
		Example: "  berth apply -f site/ -f claim.yaml",
		Args:    noArgs,
	}
	flags, output := addBatchFlags(cmd), addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := flags.open(cmd)
		if err != nil {
			return err
		}
		defer tellWhile(cmd.ErrOrStderr(), "checking and applying "+humanize.Count(len(b.documents), "object"))()
		results, err := apply.Run(cmd.Context(), b.server.config, b.documents, b.namespace)
		if len(results) == 0 {
			return err
		}
		return errors.Join(err, output.print(cmd, applied{results}))
	}
	return cmd
}
