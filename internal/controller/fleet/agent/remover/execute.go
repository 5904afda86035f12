package remover

import (
	"context"
	"fmt"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

func (r *round) execute(ctx context.Context, step removal.Step) error {
	ref := step.Object.AppliedManifestResourceMeta
	live := r.live[ref.ResourceIdentifier]
	switch step.Action {
	case removal.Delete:
		return r.delete(ctx, ref, live)
	case removal.Wait:
		waiting := reconcile.Waiting("WantedByAnotherWork", "it stays for the work %s, which has yet to be applied", step.Object.WantedBy)
		return waiting.After(PollInterval)
	case removal.Leave:
		left, err := r.leaveBehind(ctx, ref, live)
		if err != nil {
			return err
		}
		return r.release(ctx, ref, left)
	default:
		return r.release(ctx, ref, live)
	}
}

// release removes the work's owner annotation, and leaves the object as it is.
func (r *round) release(ctx context.Context, ref workload.Ref, live *unstructured.Unstructured) error {
	_, err := member.Edit(ctx, member.Resource(r.remover.Member.Dynamic, ref), live, func(object *unstructured.Unstructured) {
		workload.RemoveAnnotation(object, r.remover.HubHash.OwnerKey(r.request.WorkName))
	})
	return client.IgnoreNotFound(err)
}

// leaveBehind annotates an object as kept for its data, and then records it. The work may release it only after both.
func (r *round) leaveBehind(ctx context.Context, ref workload.Ref, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	left, err := member.Edit(ctx, member.Resource(r.remover.Member.Dynamic, ref), live, func(object *unstructured.Unstructured) {
		workload.SetAnnotation(object, api.LeftByAnnotation, r.request.WorkName)
		if work := r.request.Work; work != nil && protocol.SetOf(work).Namespace != "" {
			workload.SetAnnotation(object, api.LeftByNamespaceAnnotation, protocol.SetOf(work).Namespace)
		}
	})
	if err != nil {
		return nil, err
	}
	if err := r.remover.Inventory.AddLeftBehind(ctx, ref); err != nil {
		return nil, err
	}
	slog.Info("Left in place for its data", "object", workload.Describe(ref.ResourceIdentifier), "work", r.request.WorkName)
	r.remover.OnDataLeft()
	return left, nil
}

// delete uses the rights of the work's executor.
func (r *round) delete(ctx context.Context, ref workload.Ref, live *unstructured.Unstructured) error {
	if err := r.leaveClaimsBehind(ctx, live); err != nil {
		return err
	}
	owner, _ := r.remover.HubHash.Owners(live, r.request.WorkName)
	executor := owner.Executor
	propagation := metav1.DeletePropagationBackground
	if work := r.request.Work; work != nil {
		executor = workload.Executor(work)
		if protocol.StopsFirst(work) {
			// The hub starts the new copy once this work is gone, so the work has to outlast its pods.
			propagation = metav1.DeletePropagationForeground
		}
	}
	if protocol.IsTeamUser(executor) {
		// The work has applied the object, so it may take that away even if its team's limit has been narrowed since.
		executor = ""
	}
	asExecutor, err := r.remover.Member.Impersonate(executor)
	if err != nil {
		return err
	}
	return member.Delete(ctx, member.Resource(asExecutor, ref), live, propagation)
}

// leaveClaimsBehind records the claims of a StatefulSet while that still exists to name them. It goes on past a failure.
func (r *round) leaveClaimsBehind(ctx context.Context, live *unstructured.Unstructured) error {
	claims, err := r.guard.ClaimsOf(ctx, live)
	if err != nil {
		return err
	}
	var firstErr error
	for _, claim := range claims {
		id := workload.ID{Resource: "persistentvolumeclaims", Namespace: live.GetNamespace(), Name: claim.GetName()}
		_, err := r.leaveBehind(ctx, workload.Ref{ResourceIdentifier: id, Version: "v1"}, claim)
		if firstErr == nil {
			firstErr = client.IgnoreNotFound(err)
		}
	}
	return firstErr
}

// executeAll goes on past a step that fails or has to wait. Its error is a failure's before a wait's.
func (r *round) executeAll(ctx context.Context, steps []removal.Step) error {
	var failure, wait error
	for _, step := range steps {
		err := r.execute(ctx, step)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s: %w", workload.Describe(step.Object.ResourceIdentifier), err)
		if reconcile.IsFailure(err) {
			failure = kube.MoreSevere(failure, err)
		} else if wait == nil {
			wait = err
		}
	}
	return kube.MoreSevere(failure, wait)
}
