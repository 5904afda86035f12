package manifestwork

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
)

var dryRun = []string{metav1.DryRunAll}

// fieldConflict is no lost race, though the API gives both the same status.
type fieldConflict string

func (c fieldConflict) Error() string { return string(c) }

// send applies the object. If that is refused because of stored fields that cannot stand beside it, it removes those too.
func (a *application) send(ctx context.Context, object *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	options := metav1.PatchOptions{FieldManager: a.marker.Manager, Force: &force}
	applied, refusal := a.write(ctx, object, options)
	if !apierrors.IsInvalid(refusal) || a.live == nil {
		return applied, refusal
	}
	leftovers := applyplan.IncompatibleFieldsOf(applyplan.DuplicateKeysIn(object).Without(object), a.live)
	if len(leftovers) == 0 {
		return nil, refusal
	}
	holders := leftovers.HeldBy(a.live, a.managers)
	if len(holders) > 0 && !force {
		return nil, fieldConflict(fmt.Sprintf("conflict with %q: %v", holders, refusal))
	}
	err := a.editLive(ctx, func(live *unstructured.Unstructured) { leftovers.Claim(live, a.marker.Manager) })
	if err != nil {
		return nil, err
	}
	return a.write(ctx, object, options)
}

// editLive changes the stored object before the manifest is sent.
func (a *application) editLive(ctx context.Context, change func(*unstructured.Unstructured)) error {
	edited, err := edit(ctx, a.objects, a.live, change)
	if err == nil {
		a.live = edited
	}
	return err
}

// write is a server-side apply that also takes lists with repeated keys.
func (a *application) write(ctx context.Context, object *unstructured.Unstructured, options metav1.PatchOptions) (
	*unstructured.Unstructured, error,
) {
	repeats := applyplan.DuplicateKeysIn(object)
	if len(repeats) == 0 {
		return a.serverSideApply(ctx, object, options)
	}
	manager := applyplan.PatchManager(options.FieldManager)
	if a.live == nil {
		return a.objects.Create(ctx, object, metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict})
	}
	// The API server merges the rest in a dry run, so that the object changes in one write and its pods are replaced once.
	rest, preview := repeats.Without(object), options
	rest.SetResourceVersion(a.live.GetResourceVersion())
	preview.DryRun = dryRun
	merged, err := a.serverSideApply(ctx, rest, preview)
	if err != nil {
		return nil, err
	}
	repeats.Restore(object, merged)
	merged.SetManagedFields(a.live.GetManagedFields())
	patch, err := client.MergeFromWithOptions(a.live, client.MergeFromWithOptimisticLock{}).Data(merged)
	if err != nil {
		return nil, err
	}
	return a.objects.Patch(ctx, a.Name, types.MergePatchType, patch, metav1.PatchOptions{
		FieldManager: manager, FieldValidation: metav1.FieldValidationStrict, DryRun: options.DryRun,
	})
}

func (a *application) serverSideApply(ctx context.Context, object *unstructured.Unstructured, options metav1.PatchOptions) (
	*unstructured.Unstructured, error,
) {
	if a.live != nil && (applyplan.IsConfigMapOrSecret(object) || object.GetResourceVersion() != "") {
		// What is sent was made from this version.
		object.SetResourceVersion(a.live.GetResourceVersion())
	}
	content, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	applied, err := a.objects.Patch(ctx, a.Name, types.ApplyPatchType, content, options)
	switch {
	case apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return nil, fieldConflict(err.Error())
	case err != nil && strings.Contains(err.Error(), "field not declared in schema"):
		return nil, fmt.Errorf("%w: correct its spelling, or leave it out for this cluster's version of the kind", err)
	}
	return applied, err
}
