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

// adoption is the same for a dry run as for the run that follows it.
type adoption struct {
	DryRun   bool           `json:"dryRun"`
	Steps    []adopt.Step   `json:"steps"`
	Warnings []string       `json:"warnings"`
	Items    []apply.Result `json:"items"`
}

func (a adoption) Print(w io.Writer) {
	for _, step := range a.Steps {
		fmt.Fprintln(w, humanize.Printable(step.String()))
	}
	applied{a.Items}.Print(w)
	for _, warning := range a.Warnings {
		fmt.Fprintln(w, "Warning:", humanize.Printable(warning))
	}
	if a.DryRun {
		fmt.Fprintln(w, "This was a dry run. Nothing was changed.")
	}
}

func (i *installation) takeOver(cmd *cobra.Command, cluster install.Cluster, plan install.Plan) error {
	ctx := cmd.Context()
	takeover, err := adopt.Survey(ctx, cluster, &plan, view.Plan)
	if err != nil {
		return err
	}
	documents, shared, err := cluster.Check(ctx, plan, controller.ControllerOf)
	if err != nil {
		return err
	}
	tellShared(cmd.ErrOrStderr(), shared)
	result := adoption{DryRun: i.dryRun, Steps: takeover.Steps, Warnings: takeover.Warnings}
	// The adopted CRDs have been tried already, and can be applied only after their steps.
	others := slices.DeleteFunc(slices.Clone(documents), func(d manifest.Document) bool { return slices.Contains(plan.Adopted, d.GetName()) })
	result.Items, _, err = apply.Preview(ctx, cluster.Config, others, apply.Namespace{Name: plan.Namespace})
	if err != nil {
		return err
	}
	if i.dryRun {
		removed, err := cluster.Unwanted(ctx, plan, documents)
		result.Items = append(result.Items, removed...)
		return errors.Join(err, i.output.print(cmd, result))
	}
	err = takeover.Run(ctx)
	if err == nil {
		result.Items, err = applyInstall(ctx, cluster, plan, documents)
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing is lost. Run the command again to go on", err)
	}
	result.Items = slices.DeleteFunc(result.Items, func(item apply.Result) bool { return slices.Contains(plan.Adopted, item.Name) })
	if err := i.output.print(cmd, result); err != nil || i.wait == 0 {
		return err
	}
	return i.await(ctx, cluster, plan.Namespace, cmd.ErrOrStderr())
}
