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

// errDestructive ends the process with status 2. It is not printed, since the plan has said so.
var errDestructive = errors.New("the plan is destructive")

type planOutput struct {
	Destructive bool           `json:"destructive"`
	Items       []apply.Result `json:"items"`
	Changes     dryrun.Changes `json:"changes"`
}

func (p planOutput) Print(w io.Writer) {
	edited := slices.DeleteFunc(slices.Clone(p.Items), func(result apply.Result) bool { return result.Action == apply.Unchanged })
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
			fmt.Fprintln(w, report.Colour(w, status.StateStalled, "! "+line))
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
	flags := addBatchFlags(cmd)
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := flags.open(cmd)
		if err != nil {
			return err
		}
		defer showProgress(cmd.ErrOrStderr(), "trying the manifests, and reading the hub")()
		results, edits, err := apply.Preview(cmd.Context(), b.server.config, b.documents, b.namespace)
		if err != nil {
			return err
		}
		changes, err := view.Plan(cmd.Context(), b.server.client, edits)
		if err != nil {
			return err
		}
		record, err := restorehold.FindIfAllowed(cmd.Context(), b.server.client)
		if err != nil {
			return err
		}
		if record.HoldsAll() {
			fmt.Fprintln(cmd.ErrOrStderr(),
				"The hub is held after a restore, so servers, members and brokers change only once you confirm: see berth snapshot diff.")
		}
		plan := planOutput{
			Destructive: slices.ContainsFunc(changes, func(c dryrun.Change) bool { return c.Destructive }),
			// With no items, the JSON has an empty list, and not null.
			Items:   append([]apply.Result{}, results...),
			Changes: changes,
		}
		if err := output.print(cmd, plan); err != nil {
			return err
		}
		if plan.Destructive {
			return errDestructive
		}
		return nil
	}
	return cmd
}
