package applier

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/dataguard"
	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// errRecreating is no failure, however long it lasts.
var errRecreating = reconcile.Waiting(ReasonRecreating, "it is made again once the earlier one is gone").After(deletionPoll)

// applyOrRecreate returns the object as it then is. With an error, it returns what there is, if anything.
func (op *operation) applyOrRecreate(ctx context.Context) (*unstructured.Unstructured, error) {
	if op.isEdited() && applyplan.RunsOnce(op.live) && op.updatesObjects() {
		if op.live.GetDeletionTimestamp() != nil {
			return op.live, errRecreating
		}
		mustRerun, err := op.mustRerun(ctx)
		if err != nil {
			return op.live, err
		}
		if mustRerun {
			return op.recreate(ctx)
		}
	}
	applied, applyErr := op.applyInPlace(ctx)
	immutable := applyplan.ImmutableFields(applyErr)
	if len(immutable) == 0 || op.live == nil {
		return applied, applyErr
	}
	whyNot, err := op.whyNotRecreatable(ctx)
	if err != nil {
		return op.live, err
	}
	if whyNot != "" {
		return op.live, fmt.Errorf("%w: %s cannot change, and the agent does not make the object again, since %s (%.300s)",
			workload.ErrRefused, strings.Join(immutable, ", "), whyNot, applyErr.Error())
	}
	return op.recreate(ctx)
}

// mustRerun reports whether a Job or Pod that has ended has to be recreated for its new spec. The API server would accept some
// changes in place, such as one of backoffLimit, and nothing would run.
func (op *operation) mustRerun(ctx context.Context) (bool, error) {
	if !health.HasEnded(op.live) || op.isEndRecorded() {
		return false, nil
	}
	if err := op.reclaimPatchedFields(ctx); err != nil {
		return false, err
	}
	preview, err := op.preview(ctx, op.previousOwner.Manager)
	if apierrors.IsInvalid(err) {
		// The apply itself finds out why.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if equality.Semantic.DeepEqual(preview.Object["spec"], op.live.Object["spec"]) {
		return false, nil
	}
	whyNot, err := op.whyNotRecreatable(ctx)
	if err != nil {
		return false, err
	}
	return whyNot == "", nil
}

// whyNotRecreatable gathers the facts for applyplan.Candidate, and returns its answer.
func (op *operation) whyNotRecreatable(ctx context.Context) (string, error) {
	holdsData, err := dataguard.New(op.applier.Member).HoldsData(ctx, op.manifest.ID(), op.live)
	if err != nil {
		return "", err
	}
	candidate := applyplan.Candidate{
		Stored:     op.live,
		Own:        op.managers,
		Edited:     op.isEdited(),
		OtherWorks: op.applier.HubHash.WorksAmong(op.otherOwners),
		Ended:      health.HasEnded(op.live),
		Orphaned:   op.owner.Orphan,
		HoldsData:  holdsData,
	}
	if op.isRoleBinding() {
		candidate.Writers, err = op.writers(ctx)
		if err != nil {
			return "", err
		}
	}
	return candidate.WhyNotRecreatable(), nil
}

// recreate deletes the object and creates it. After a kill between the two, the next pass finds it missing and creates it.
func (op *operation) recreate(ctx context.Context) (*unstructured.Unstructured, error) {
	creation := *op
	creation.live = nil
	creation.previousOwner = nil
	creation.otherOwners = nil
	if err := creation.checkCanCreate(ctx); err != nil {
		return op.live, fmt.Errorf("it stays as it is, since its replacement could not be made: %w", err)
	}
	if err := op.confirmWithHub(ctx); err != nil {
		return op.live, err
	}
	propagation := metav1.DeletePropagationBackground
	if applyplan.RunsOnce(op.live) && !health.HasEnded(op.live) {
		// Its pods must have stopped before those of the next run start.
		propagation = metav1.DeletePropagationForeground
	}
	if err := member.Delete(ctx, op.resource, op.live, propagation); err != nil {
		return op.live, fmt.Errorf("it must be made again: %w", err)
	}
	slog.Info("Deleted to be made again from its new manifest", "object", workload.Describe(op.manifest.ID()), "work", op.work.Name)
	remaining, err := member.Find(ctx, op.resource, op.manifest.Ref.Name)
	if err != nil {
		return nil, err
	}
	if remaining != nil {
		return remaining, errRecreating
	}
	return creation.applyInPlace(ctx)
}

// checkCanCreate creates the object in a dry run. That works while the name is taken, since the API server looks at the name last,
// after rights, validation and admission.
func (op *operation) checkCanCreate(ctx context.Context) error {
	desired := op.desired()
	_, err := op.resource.Create(ctx, desired, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if op.isRoleBinding() {
		return op.checkRoleExists(ctx, desired)
	}
	return nil
}

// confirmWithHub reads the work from the hub's API server, so that nothing is deleted because of an outdated cache.
func (op *operation) confirmWithHub(ctx context.Context) error {
	work, err := kube.Find[workv1.ManifestWork](ctx, op.applier.Hub, op.work.Namespace, op.work.Name)
	if err != nil {
		return fmt.Errorf("it must be made again, which the hub has to confirm: %w", err)
	}
	if work == nil || work.UID != op.work.UID || work.Generation != op.work.Generation || work.DeletionTimestamp != nil {
		return kube.ErrStale
	}
	hasNoDigest := workstatus.FinishedSpec(&work.Status, op.manifest.ID()) == ""
	if applyplan.RunsOnce(op.live) && hasNoDigest && workstatus.IsDone(&work.Status, op.manifest) {
		// By this status, an agent that was killed after the deletion would take the new spec for done.
		return errRecreating
	}
	return nil
}
