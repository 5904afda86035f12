// Package adopt takes over the CRDs and objects that the upstream operators have left in a cluster.
//
// Each step is worked out from what is stored, so a run that was cut short leaves just the rest for the next.
// A CRD gets berth's label only from the install that follows, and until then a plain install refuses it.
package adopt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// Step is one change to objects of one kind.
type Step struct {
	Kind    string   `json:"kind"`
	Names   []string `json:"names"`
	Message string   `json:"message"`

	// run is nil for a step that only changes the plan.
	run func(context.Context) error
}

func (s Step) String() string {
	return fmt.Sprintf("%s %s: %s", s.Kind, humanize.List(s.Names), s.Message)
}

// Takeover is what has to happen before the install.
type Takeover struct {
	Steps    []Step
	Warnings []string
}

// Run carries out the steps.
func (t Takeover) Run(ctx context.Context) error {
	for _, step := range t.Steps {
		if step.run == nil {
			continue
		}
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	return nil
}

// PlanFunc says what berth's controllers would do about objects that are new to them.
type PlanFunc func(context.Context, client.Reader, []*unstructured.Unstructured) (dryrun.Changes, error)

// preflight collects the steps, warnings and refusals of an adoption. It only reads: its steps write when they are run.
type preflight struct {
	cluster     install.Cluster
	plan        *install.Plan
	planChanges PlanFunc
	// operators are those that the chosen controllers replace.
	operators []operator

	// deployments has what is left of each operator, by the operator's name.
	deployments map[string][]*appsv1.Deployment
	crds        []*existingCRD
	// shared is the CRD of external-dns, if it is to stay another's.
	shared *crd

	takeover Takeover
	refusals []string
}

// Preflight writes nothing, and fails with every reason that it finds against adopting.
// It adds the adopted CRDs, and the settings that carry over, to the plan.
func Preflight(ctx context.Context, cluster install.Cluster, plan *install.Plan, planChanges PlanFunc) (Takeover, error) {
	p := &preflight{
		cluster:     cluster,
		plan:        plan,
		planChanges: planChanges,
		deployments: map[string][]*appsv1.Deployment{},
		// The JSON has empty lists, and not null.
		takeover: Takeover{Steps: []Step{}, Warnings: []string{}},
	}
	for _, o := range operators {
		if slices.ContainsFunc(o.controllers, p.runs) {
			p.operators = append(p.operators, o)
		}
	}
	// The steps run in this order: nothing can be written past a dead webhook, and no CRD changes before it is safe from deletion.
	phases := []func(context.Context) error{
		p.checkStopped,
		p.readCRDs,
		p.checkObjects,
		p.planWebhookRemoval,
		p.planDeletionGuard,
		p.planHelmReleaseEdits,
		p.planObjectCleanup,
		p.checkMetal,
		p.checkOCM,
		p.checkK8gb,
		p.checkPercona,
		p.planCRDReplacement,
	}
	for _, phase := range phases {
		if err := phase(ctx); err != nil {
			return Takeover{}, err
		}
	}
	if len(p.refusals) > 0 {
		return Takeover{}, fmt.Errorf("%s\nNothing was changed", strings.Join(p.refusals, "\n"))
	}
	return p.takeover, nil
}

// runs reports whether the install has that controller.
func (p *preflight) runs(controller string) bool {
	return slices.Contains(p.plan.Values.Controllers, controller)
}

func (p *preflight) refuse(format string, args ...any) {
	p.refusals = append(p.refusals, fmt.Sprintf(format, args...))
}

func (p *preflight) warn(format string, args ...any) {
	p.takeover.Warnings = append(p.takeover.Warnings, fmt.Sprintf(format, args...))
}

func (p *preflight) addStep(kind, name, message string, run func(context.Context) error) {
	p.takeover.Steps = append(p.takeover.Steps, Step{Kind: kind, Names: []string{name}, Message: message, run: run})
}

// addStepForEach adds one step for all of the objects, if there are any.
func (p *preflight) addStepForEach(objects []*unstructured.Unstructured, message string, write writeFunc) {
	if len(objects) == 0 {
		return
	}
	p.takeover.Steps = append(p.takeover.Steps, Step{
		Kind:    objects[0].GetKind(),
		Names:   namesOf(objects),
		Message: message,
		run:     func(ctx context.Context) error { return forEach(ctx, objects, write) },
	})
}

func (p *preflight) edit(ctx context.Context, object client.Object, change func()) error {
	return kube.Edit(ctx, p.cluster.Client, object, func() error {
		change()
		return nil
	})
}

func nameOf(object client.Object) string {
	return humanize.Name(object.GetNamespace(), object.GetName())
}

func namesOf(objects []*unstructured.Unstructured) (names []string) {
	for _, object := range objects {
		names = append(names, nameOf(object))
	}
	return names
}
