package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/ignore"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// applyInPlace returns the object as it then is. With an error, it returns what there was, if anything.
func (op *operation) applyInPlace(ctx context.Context) (*unstructured.Unstructured, error) {
	if op.manifest.IsReadOnly() {
		return op.live, nil
	}
	applied, err := op.applyByStrategy(ctx)
	if err != nil {
		return op.live, err
	}
	applied, err = member.Edit(ctx, op.resource, applied, func(object *unstructured.Unstructured) {
		// This takes back an object that was left behind for its data.
		workload.RemoveAnnotation(object, api.LeftByAnnotation)
		workload.RemoveAnnotation(object, api.LeftByNamespaceAnnotation)
		if op.hasNewManager() {
			op.handOverFields(object)
		}
	})
	if err != nil {
		return op.live, err
	}
	return applied, nil
}

func (op *operation) applyByStrategy(ctx context.Context) (*unstructured.Unstructured, error) {
	switch op.manifest.Strategy() {
	case workv1.UpdateStrategyTypeCreateOnly:
		return op.createOnly(ctx)
	case workv1.UpdateStrategyTypeServerSideApply:
		return op.serverSideApply(ctx)
	case workv1.UpdateStrategyTypeUpdate, "":
		return op.update(ctx)
	}
	return nil, fmt.Errorf("%w: this agent is older than the strategy %s: run berth join again with a newer image",
		workload.ErrRefused, op.manifest.Strategy())
}

func (op *operation) createOnly(ctx context.Context) (*unstructured.Unstructured, error) {
	switch {
	case op.live == nil:
		return op.resource.Create(ctx, op.desired(), metav1.CreateOptions{FieldManager: op.owner.Manager})
	case op.previousOwner != nil:
		op.owner.Manager = op.previousOwner.Manager
	case len(op.otherOwners) == 0 && op.live.GetAnnotations()[api.LeftByAnnotation] == "":
		// No work has made it, so none may delete it.
		return op.live, nil
	}
	return member.Edit(ctx, op.resource, op.live, op.setOwner)
}

// update is a forced server-side apply, unless that would only take a field back from another work.
func (op *operation) update(ctx context.Context) (*unstructured.Unstructured, error) {
	if err := op.reclaimPatchedFields(ctx); err != nil {
		return nil, err
	}
	isShared := len(op.otherOwners) > 0
	if isShared && (op.isUnchanged() || op.mustNotForce) {
		// Of two works that want one field, the later edit wins. Otherwise they would take turns for ever.
		applied, err := op.send(ctx, op.desired(), false)
		conflict, isConflict := errors.AsType[fieldConflictError](err)
		if !isConflict {
			return applied, err
		}
		if op.forcingChangesNothing(ctx) {
			return op.live, nil
		}
		switch otherWork, found := op.otherWorkIn(conflict); {
		case found && op.mustNotForce:
			// The conflict names that work, through its field manager.
			return nil, fmt.Errorf("%w: a set of another hub namespace gives one of its fields another value", workload.ErrRefused)
		case found:
			return nil, fmt.Errorf("the work %s wants it otherwise: %w", otherWork, err)
		}
	}
	applied, err := op.send(ctx, op.desired(), true)
	if err != nil {
		return nil, err
	}
	if isShared || !applyplan.IsConfigMapOrSecret(applied) {
		return applied, nil
	}
	return member.Edit(ctx, op.resource, applied, func(object *unstructured.Unstructured) {
		applyplan.DropExtraKeys(op.manifest.Object, object)
	})
}

// otherWorkIn finds a work whose field manager is named in the conflict.
func (op *operation) otherWorkIn(conflict fieldConflictError) (work string, found bool) {
	for _, key := range slices.Sorted(maps.Keys(op.otherOwners)) {
		other := op.otherOwners[key]
		if conflict.names(other.Manager) || conflict.names(applyplan.PatchManager(other.Manager)) {
			return other.Work, true
		}
	}
	return "", false
}

// forcingChangesNothing tells a real disagreement from a value that the API server drops or rewrites, such as {} or 1000m.
// The server reports those as conflicts too, even between two works that give the same.
func (op *operation) forcingChangesNothing(ctx context.Context) bool {
	preview, err := op.preview(ctx, op.owner.Manager)
	if err != nil {
		return false
	}
	preview.SetManagedFields(op.live.GetManagedFields())
	return equality.Semantic.DeepEqual(preview, op.live)
}

func (op *operation) serverSideConfig() *workv1.ServerSideApplyConfig {
	return cmp.Or(op.manifest.Config.UpdateStrategy.ServerSideApply, &workv1.ServerSideApplyConfig{})
}

func (op *operation) serverSideApply(ctx context.Context) (*unstructured.Unstructured, error) {
	if err := op.reclaimPatchedFields(ctx); err != nil {
		return nil, err
	}
	desired := op.desired()
	if err := op.copyOwnersOfSameManager(desired); err != nil {
		return nil, err
	}
	if err := op.copyIgnoredFields(ctx, desired); err != nil {
		return nil, err
	}
	// An ignored path may have covered the annotations.
	op.setOwner(desired)
	if op.live != nil {
		desired.SetResourceVersion(op.live.GetResourceVersion())
	}
	if op.hasNewManager() {
		// The work must not conflict with its own earlier field manager.
		if err := op.editLive(ctx, op.handOverFields); err != nil {
			return nil, err
		}
	}
	return op.send(ctx, desired, op.serverSideConfig().Force)
}

// copyOwnersOfSameManager keeps the annotations of other works that use the same field manager, which this apply would remove.
func (op *operation) copyOwnersOfSameManager(desired *unstructured.Unstructured) error {
	for _, key := range slices.Sorted(maps.Keys(op.otherOwners)) {
		other := op.otherOwners[key]
		if other.Manager != op.owner.Manager {
			continue
		}
		if other.Digest != op.owner.Digest && op.isUnchanged() {
			return fmt.Errorf("the work %s applies another manifest as %s too: give each its own fieldManager", other.Work, other.Manager)
		}
		workload.SetAnnotation(desired, key, other.String())
	}
	return nil
}

func (op *operation) copyIgnoredFields(ctx context.Context, desired *unstructured.Unstructured) error {
	for _, fields := range op.serverSideConfig().IgnoreFields {
		source := op.live
		if fields.Condition == workv1.IgnoreFieldsConditionOnSpokeChange && !op.isUnchanged() {
			// An edit of the manifest overrides the member's values.
			source = nil
		}
		if err := ignore.CopyLiveValues(ctx, desired, source, fields); err != nil {
			return fmt.Errorf("%w: ignoreFields: %w", workload.ErrRefused, err)
		}
	}
	return nil
}
