package binding

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

var immutableKinds = []schema.GroupKind{{Group: "batch", Kind: "Job"}, {Kind: "Pod"}}

// workloads is the kind of a pass.
type workloads struct {
	kind    schema.GroupVersionKind
	mapping bindingv1.Mapping
}

func (p *pass) projectAll(ctx context.Context) error {
	w := workloads{kind: p.scope.Workloads.WithVersion("")}
	if len(p.claims) > 0 {
		w.kind = kindOf(p.claims[0].Spec.Workload.TypeReference)
		p.reads.Note(p.scope, subject{p.scope.Workloads, p.scope.Namespace, ""})
	}
	if slices.Contains(immutableKinds, p.scope.Workloads) {
		p.refuseAll(status.Stalled("WorkloadImmutable", "the pods of a %s cannot be changed once it exists: bind a CronJob, or mount the Secret in the %[1]s itself", w.kind.Kind))
		return nil
	}
	watch, err := p.watches.of(ctx, w.kind)
	var known []*metav1.PartialObjectMetadata
	if err == nil {
		// Before a binding is let go, no workload may be missed.
		known, err = p.watches.list(ctx, watch, p.scope.Namespace, slices.ContainsFunc(p.claims, func(c *claim) bool { return c.DeletionTimestamp != nil }))
	}
	if err != nil {
		obstacle, err := obstacleIn(err, "Workload", w.kind)
		p.refuseAll(obstacle)
		return err
	}
	if w.kind.Version == "" {
		w.kind.Version = watch.resource.Version
	}
	w.mapping, err = p.mappingOf(ctx, w.kind, watch.resource.GroupResource())
	if err != nil {
		return err
	}
	for _, c := range p.claims {
		if c.wanted != nil {
			if err := kube.Patch(ctx, p.client, c.ServiceBinding, func() { controllerutil.AddFinalizer(c, finalizer) }); err != nil {
				return kube.StaleIfGone(err)
			}
		}
	}
	return kube.ForEach(ctx, known, func(ctx context.Context, workload *metav1.PartialObjectMetadata) error {
		if workload.DeletionTimestamp == nil {
			p.project(ctx, w, workload)
		}
		return nil
	})
}

func (p *pass) refuseAll(obstacle status.Outcome) {
	for _, c := range p.claims {
		if c.DeletionTimestamp == nil {
			c.faults = append(c.faults, obstacle)
		} else if obstacle.Reason == "WorkloadForbidden" {
			c.stuck = obstacle
		}
	}
}

func (p *pass) mappingOf(ctx context.Context, kind schema.GroupVersionKind, resource schema.GroupResource) (bindingv1.Mapping, error) {
	p.reads.Note(p.scope, subject{mappingKind, "", resource.String()})
	given, err := kube.Find[bindingv1.ClusterWorkloadResourceMapping](ctx, p.client, "", resource.String())
	if given == nil {
		return projection.MappingFor(kind, nil), err
	}
	return projection.MappingFor(kind, given.Spec.Versions), nil
}

// plan returns the bindings that a workload should have, and the claims that are for it.
func (p *pass) plan(workload metav1.Object) (bindings []projection.Binding, claims []*claim) {
	record := projection.RecordOf(workload, p.scope.Workloads.Kind)
	var newcomers []projection.Binding
	for _, c := range p.claims {
		binding, isFor := c.bindingIn(workload, record)
		if isFor {
			claims = append(claims, c)
		}
		// One that is there keeps its folder and variables, also against an older binding that is edited.
		if binding != nil && record.Binding(binding.UID) != nil {
			bindings = append(bindings, *binding)
		} else if binding != nil {
			newcomers = append(newcomers, *binding)
		}
	}
	return append(bindings, newcomers...), claims
}

// strays lists the bindings that the reference runtime left in a workload, and that are deleted, gone or no longer for it.
// An imported workload has such, since its ServiceBindings have new UIDs.
func (p *pass) strays(workload metav1.Object) []string {
	return slices.DeleteFunc(projection.LeftIn(workload), func(uid string) bool {
		return slices.ContainsFunc(p.claims, func(c *claim) bool {
			_, isFor := c.bindingIn(workload, projection.Record{})
			isUnknown := c.DeletionTimestamp == nil && c.Spec.Workload.Selector != nil && c.selector == nil
			return string(c.UID) == uid && (isFor || isUnknown)
		})
	})
}

// settlement spares reading a workload again while neither it nor its bindings change.
type settlement struct {
	inputs string
	faults map[string]projection.Fault
}

func inputsOf(w workloads, workload metav1.Object, bindings []projection.Binding) string {
	version := workload.GetResourceVersion()
	if workload.GetGeneration() > 0 {
		version = fmt.Sprint(workload.GetGeneration())
	}
	wanted, _ := json.Marshal(projection.Record{Mapping: w.mapping, Bindings: bindings})
	return version + workload.GetAnnotations()[projection.RecordAnnotation] + string(wanted)
}

func (p *pass) project(ctx context.Context, w workloads, known *metav1.PartialObjectMetadata) {
	bindings, claims := p.plan(known)
	record := projection.RecordOf(known, w.kind.Kind)
	held, _ := p.settled.Get(known.UID)
	last, _ := held.(settlement)
	var obstacle status.Outcome
	var err error
	strays := p.strays(known)
	if len(strays) > 0 || (len(bindings)+len(record.Bindings) > 0 && last.inputs != inputsOf(w, known, bindings)) {
		last.faults, obstacle, err = p.write(ctx, w, client.ObjectKeyFromObject(known))
	}
	p.fail(err)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		obstacle = status.Retrying(err)
	}
	for _, c := range p.claims {
		isFor, fault := slices.Contains(claims, c), last.faults[string(c.UID)]
		outcome := obstacle
		if outcome.Reason == "" && fault.Reason != "" && isFor {
			outcome = status.Waiting(fault.Reason, "%s", fault.Message)
		}
		outcome.Message = fmt.Sprintf("%s %s: %s", w.kind.Kind, known.Name, outcome.Message)
		switch {
		case !isFor && record.Binding(string(c.UID)) == nil && !slices.Contains(strays, string(c.UID)):
		case kube.IsStale(err):
			c.unsure = true
		case outcome.Reason != "" && isFor:
			c.faults = append(c.faults, outcome)
		case outcome.Reason != "" && (c.stuck.Reason == "" || outcome.Message < c.stuck.Message):
			c.stuck = outcome
		case isFor:
			c.bound = append(c.bound, known.Name)
		}
	}
}

func (p *pass) write(ctx context.Context, w workloads, key client.ObjectKey) (faults map[string]projection.Fault, obstacle status.Outcome, _ error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(w.kind)
	if err := p.live.Get(ctx, key, stored); err != nil {
		return nil, obstacle, kube.StaleIfGone(err)
	}
	bindings, _ := p.plan(stored)
	edited := stored.DeepCopy()
	err := projection.RemoveLeft(edited, w.mapping, p.strays(stored))
	if err == nil {
		faults, err = projection.Project(edited, w.mapping, bindings)
	}
	if err != nil {
		return nil, status.Waiting("WorkloadNotMapped", "%v: describe this kind in a ClusterWorkloadResourceMapping", err), nil
	}
	if !equality.Semantic.DeepEqual(stored, edited) {
		// Being strict keeps a schema from dropping what was added without a word.
		switch err := p.live.Update(ctx, edited, client.FieldValidation(metav1.FieldValidationStrict)); {
		case apierrors.IsForbidden(err):
			return nil, status.Waiting("WorkloadForbidden", "%v", err), nil
		case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			return nil, status.Waiting("WorkloadRefused", "%v", err), nil
		case err != nil:
			return nil, obstacle, kube.StaleIfGone(err)
		}
	}
	p.settled.Add(edited.GetUID(), settlement{inputsOf(w, edited, bindings), faults})
	return faults, obstacle, nil
}
