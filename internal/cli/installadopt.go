package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/install/adopt"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/view"
)

// adoptOutput is the same for a dry run as for the run that follows it.
type adoptOutput struct {
	DryRun   bool           `json:"dryRun"`
	Steps    []adopt.Step   `json:"steps"`
	Warnings []string       `json:"warnings"`
	Items    []apply.Result `json:"items"`
}

func (a adoptOutput) Print(w io.Writer) {
	for _, step := range a.Steps {
		fmt.Fprintln(w, humanize.Printable(step.String()))
	}
	applyOutput{Items: a.Items}.Print(w)
	for _, warning := range a.Warnings {
		fmt.Fprintln(w, "Warning:", humanize.Printable(warning))
	}
	if a.DryRun {
		fmt.Fprintln(w, "This was a dry run. Nothing was changed.")
	}
}

// runAdopt is berth install --adopt.
func (i *installOptions) runAdopt(cmd *cobra.Command, cluster install.Cluster, plan install.Plan) error {
	ctx := cmd.Context()
	takeover, err := adopt.Preflight(ctx, cluster, &plan, view.Plan)
	if err != nil {
		return err
	}
	documents, shared, err := cluster.Check(ctx, plan, controller.AreasOfGroup)
	if err != nil {
		return err
	}
	printSharedCRDs(cmd.ErrOrStderr(), shared)

	// The preflight has tried the adopted CRDs, which can be applied only after their steps.
	isAdopted := func(document manifest.Document) bool { return slices.Contains(plan.Adopted, document.GetName()) }
	others := slices.DeleteFunc(slices.Clone(documents), isAdopted)
	previewed, _, err := apply.Preview(ctx, cluster.Config, others, apply.Namespace{Name: plan.Namespace})
	if err != nil {
		return err
	}
	result := adoptOutput{DryRun: i.dryRun, Steps: takeover.Steps, Warnings: takeover.Warnings}
	if i.dryRun {
		pruned, err := cluster.PreviewPrune(ctx, plan, documents)
		result.Items = slices.Concat(previewed, pruned)
		return errors.Join(err, i.output.print(cmd, result))
	}

	const resumeHint = "Nothing is lost. Run the command again to go on"
	if err := takeover.Run(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, resumeHint)
	}
	applied, err := applyInstall(ctx, cluster, plan, documents)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, resumeHint)
	}
	result.Items = slices.DeleteFunc(applied, func(item apply.Result) bool { return slices.Contains(plan.Adopted, item.Name) })
	if err := i.output.print(cmd, result); err != nil {
		return err
	}
	return i.waitForRollout(ctx, cluster, plan.Namespace, cmd.ErrOrStderr())
}
