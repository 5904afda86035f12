package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/view"
)

// errDestructive ends the process with status 2, and has been told already.
var errDestructive = errors.New("the plan is destructive")

type plan struct {
	Destructive bool           `json:"destructive"`
	Items       []apply.Result `json:"items"`
	Changes     dryrun.Changes `json:"changes"`
}

func (p plan) Print(w io.Writer) {
	edited := slices.DeleteFunc(slices.Clone(p.Items), func(result apply.Result) bool { return result.Action == "unchanged" })
	fmt.Fprintf(w, "Applying would change %d of %s.\n", len(edited), humanize.Count(len(p.Items), "object"))
	for _, result := range edited {
		fmt.Fprintln(w, " ", result)
	}
	if len(p.Changes) > 0 {
		fmt.Fprintln(w, "\nThen:")
	}
	for _, change := range p.Changes {
		line := humanize.Printable(fmt.Sprintf("%s: %s", change.Ref, change.Message))
		if change.Uncertain {
			line += " (uncertain)"
		}
		if change.Destructive {
			fmt.Fprintln(w, report.Paint(w, status.StateFailed, "! "+line))
		} else {
			fmt.Fprintln(w, " ", line)
		}
	}
	if p.Destructive {
		fmt.Fprintln(w, "\nThe lines with ! are destructive. Nothing was written.")
	}
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan -f PATH",
		Short: "Show what applying manifests would change",
		Long: `Show what applying would change in decisions, works, claims, DNS answers and the pods
of databases and brokers. It writes nothing. The exit status is 2 if anything is
destructive, 1 for an error, and else 0.`,
		Example: "  berth plan -f site/ && berth apply -f site/",
		Args:    noArgs,
	}
	flags, output := addBatchFlags(cmd), addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := flags.open(cmd)
		if err != nil {
			return err
		}
		defer tellWhile(cmd.ErrOrStderr(), "trying the manifests, and reading the hub")()
		results, edits, err := apply.Preview(cmd.Context(), b.server.config, b.documents, b.namespace)
		if err != nil {
			return err
		}
		changes, err := view.Plan(cmd.Context(), b.server.client, edits)
		if err != nil {
			return err
		}
		if record, err := restorehold.FindIfAllowed(cmd.Context(), b.server.client); err != nil {
			return err
		} else if record.HoldsAll() {
			fmt.Fprintln(cmd.ErrOrStderr(), "The hub is held after a restore, so servers, members and brokers change only once you confirm: see berth snapshot diff.")
		}
		p := plan{slices.ContainsFunc(changes, func(c dryrun.Change) bool { return c.Destructive }), append([]apply.Result{}, results...), changes}
		if err := output.print(cmd, p); err != nil || !p.Destructive {
			return err
		}
		return errDestructive
	}
	return cmd
}
