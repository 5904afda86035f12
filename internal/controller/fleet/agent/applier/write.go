package applier

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

var dryRun = []string{metav1.DryRunAll}

// fieldConflictError says that another field manager holds a field. The API gives that the same status as a write that was based on
// an old read, but to retry it at once would not help.
type fieldConflictError string

func (e fieldConflictError) Error() string { return string(e) }

func (e fieldConflictError) names(manager string) bool {
	return strings.Contains(string(e), `"`+manager+`"`)
}

// send applies the object. If that is refused because of stored fields that cannot be combined with it, it removes those too.
func (op *operation) send(ctx context.Context, object *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	options := metav1.PatchOptions{FieldManager: op.owner.Manager, Force: &force}
	applied, applyErr := op.write(ctx, object, options)
	if !apierrors.IsInvalid(applyErr) || op.live == nil {
		return applied, applyErr
	}
	withoutDuplicates := applyplan.DuplicateKeysIn(object).Without(object)
	incompatible := applyplan.IncompatibleFieldsOf(withoutDuplicates, op.live)
	if len(incompatible) == 0 {
		return nil, applyErr
	}
	holders := incompatible.HeldBy(op.live, op.managers)
	if len(holders) > 0 && !force {
		return nil, fieldConflictError(fmt.Sprintf("conflict with %q: %v", holders, applyErr))
	}
	if err := op.editLive(ctx, func(live *unstructured.Unstructured) { incompatible.Claim(live, op.owner.Manager) }); err != nil {
		return nil, err
	}
	return op.write(ctx, object, options)
}

// preview returns what a forced apply under that field manager would make of the live object.
func (op *operation) preview(ctx context.Context, manager string) (*unstructured.Unstructured, error) {
	return op.write(ctx, op.desired(), metav1.PatchOptions{FieldManager: manager, Force: new(true), DryRun: dryRun})
}

// editLive changes the stored object before the manifest is sent.
func (op *operation) editLive(ctx context.Context, change func(*unstructured.Unstructured)) error {
	edited, err := member.Edit(ctx, op.resource, op.live, change)
	if err != nil {
		return err
	}
	op.live = edited
	return nil
}

// write is a server-side apply that also takes lists with duplicate keys.
func (op *operation) write(
	ctx context.Context, object *unstructured.Unstructured, options metav1.PatchOptions,
) (*unstructured.Unstructured, error) {
	duplicates := applyplan.DuplicateKeysIn(object)
	if len(duplicates) == 0 {
		return op.applyPatch(ctx, object, options)
	}
	manager := applyplan.PatchManager(options.FieldManager)
	if op.live == nil {
		return op.resource.Create(ctx, object, metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict})
	}
	// The API server merges the rest in a dry run, so that the object changes in one write and its pods are replaced once.
	withoutDuplicates := duplicates.Without(object)
	withoutDuplicates.SetResourceVersion(op.live.GetResourceVersion())
	dryRunOptions := options
	dryRunOptions.DryRun = dryRun
	merged, err := op.applyPatch(ctx, withoutDuplicates, dryRunOptions)
	if err != nil {
		return nil, err
	}
	duplicates.Restore(object, merged)
	merged.SetManagedFields(op.live.GetManagedFields())
	patch, err := client.MergeFromWithOptions(op.live, client.MergeFromWithOptimisticLock{}).Data(merged)
	if err != nil {
		return nil, err
	}
	return op.resource.Patch(ctx, op.manifest.Ref.Name, types.MergePatchType, patch, metav1.PatchOptions{
		FieldManager:    manager,
		FieldValidation: metav1.FieldValidationStrict,
		DryRun:          options.DryRun,
	})
}

// applyPatch sends one server-side apply request.
func (op *operation) applyPatch(
	ctx context.Context, object *unstructured.Unstructured, options metav1.PatchOptions,
) (*unstructured.Unstructured, error) {
	if op.live != nil && (applyplan.IsConfigMapOrSecret(object) || object.GetResourceVersion() != "") {
		// What is sent was made from this version.
		object.SetResourceVersion(op.live.GetResourceVersion())
	}
	content, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	applied, err := op.resource.Patch(ctx, op.manifest.Ref.Name, types.ApplyPatchType, content, options)
	switch {
	case apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return nil, fieldConflictError(err.Error())
	case err != nil && object.GetKind() == "Secret" && kube.WithoutRefusedValue(err.Error()) != err.Error():
		return nil, fmt.Errorf("%w: %s: put the value in quotes", workload.ErrRefused, kube.WithoutRefusedValue(err.Error()))
	case err != nil && strings.Contains(err.Error(), "field not declared in schema"):
		return nil, fmt.Errorf("%w: correct its spelling, or leave it out for this cluster's version of the kind", err)
	}
	return applied, err
}
