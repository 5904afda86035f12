package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
)

type applyOutput struct {
	Items []apply.Result `json:"items"`
}

func (a applyOutput) Print(w io.Writer) {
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
	flags := addBatchFlags(cmd)
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := flags.open(cmd)
		if err != nil {
			return err
		}
		defer showProgress(cmd.ErrOrStderr(), "checking and applying "+humanize.Count(len(b.documents), "object"))()
		results, err := apply.Run(cmd.Context(), b.server.config, b.documents, b.namespace)
		if len(results) == 0 {
			return err
		}
		// After a failed write, the results say what was applied before it.
		return errors.Join(err, output.print(cmd, applyOutput{Items: results}))
	}
	return cmd
}
