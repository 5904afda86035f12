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

// Planner says what berth's controllers would do about objects that are new to them.
type Planner func(context.Context, client.Reader, []*unstructured.Unstructured) (dryrun.Changes, error)

type survey struct {
	install.Cluster
	Takeover

	plan    *install.Plan
	foresee Planner
	// operators are those that the chosen controllers replace, and deployments what is left of each, by its name.
	operators   []operator
	deployments map[string][]*appsv1.Deployment
	definitions []*definition
	// shared is the CRD of external-dns, if it is to stay another's.
	shared    *crd
	obstacles []string
}

// Survey writes nothing, and fails with every obstacle that it finds. It adds the adopted CRDs, and settings that carry over, to the plan.
func Survey(ctx context.Context, cluster install.Cluster, plan *install.Plan, foresee Planner) (Takeover, error) {
	s := &survey{Cluster: cluster, Takeover: Takeover{[]Step{}, []string{}}, plan: plan, foresee: foresee, deployments: map[string][]*appsv1.Deployment{}}
	s.operators = slices.DeleteFunc(slices.Clone(operators), func(o operator) bool { return !slices.ContainsFunc(o.controllers, s.chose) })
	// The steps run in this order: nothing can be written past a dead webhook, and no CRD changes before it is safe from deletion.
	for _, look := range []func(context.Context) error{
		s.checkStopped, s.readDefinitions, s.checkObjects, s.removeWebhooks, s.guardDefinitions, s.leaveReleases,
		s.tidyObjects, s.fromMetal, s.fromOCM, s.fromK8gb, s.fromPercona, s.replaceDefinitions,
	} {
		if err := look(ctx); err != nil {
			return Takeover{}, err
		}
	}
	if len(s.obstacles) > 0 {
		return Takeover{}, fmt.Errorf("%s\nNothing was changed", strings.Join(s.obstacles, "\n"))
	}
	return s.Takeover, nil
}

func (s *survey) chose(controller string) bool {
	return slices.Contains(s.plan.Values.Controllers, controller)
}

func (s *survey) refuse(format string, args ...any) {
	s.obstacles = append(s.obstacles, fmt.Sprintf(format, args...))
}

func (s *survey) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

func (s *survey) add(kind, name, message string, run func(context.Context) error) {
	s.Steps = append(s.Steps, Step{kind, []string{name}, message, run})
}

// addForEach adds one step for all of the objects, if there are any.
func (s *survey) addForEach(objects []*unstructured.Unstructured, message string, run func(context.Context, *unstructured.Unstructured) error) {
	if len(objects) > 0 {
		s.Steps = append(s.Steps, Step{objects[0].GetKind(), namesOf(objects), message, func(ctx context.Context) error { return forEach(ctx, objects, run) }})
	}
}

func (s *survey) edit(ctx context.Context, object client.Object, change func()) error {
	return kube.Edit(ctx, s.Client, object, func() error { change(); return nil })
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
