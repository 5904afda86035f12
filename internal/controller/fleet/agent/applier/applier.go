// Package applier writes one manifest of a work to the member, by the manifest's update strategy. It recreates an object that
// cannot be changed in place where that is safe, and slows down the repair of one that another writer keeps changing.
// The rules that it goes by are in the package applyplan.
package applier

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/reconcile"
)

// The reasons of the reconcile.WaitingErrors that Apply returns. They reach no status.
const (
	// ReasonRecreating says that the object is created again once the earlier one is gone.
	ReasonRecreating = "Recreating"
	// ReasonWaitingForPrune says that a work which stops first has to prune a dropped object before this one is created.
	ReasonWaitingForPrune = "WaitingForPrune"
	// ReasonDriftBackoff says that the manifest has been applied, but that another writer keeps undoing it.
	ReasonDriftBackoff = "DriftBackoff"
)

// deletionPoll is how soon a manifest is tried again while it waits for an object to go.
const deletionPoll = time.Second

// Applier applies the manifests of one hub's works.
type Applier struct {
	Member *member.Client
	// Hub reads from the hub's API server. It is asked before anything is deleted.
	Hub client.Reader
	// Works is a cache of the hub's works.
	Works   client.Reader
	HubHash workload.HubHash
}

// Request is one manifest to apply.
type Request struct {
	Work     *workv1.ManifestWork
	Manifest *workload.Manifest
	// Resource reaches the manifest's object with the rights of the work's executor.
	Resource dynamic.ResourceInterface
	// Live is the object as it was just read, or nil if there is none.
	Live *unstructured.Unstructured
	// Dropped are the objects that the work no longer has, and that are not yet pruned.
	Dropped []workload.Ref
	Repairs Repairs
	Now     time.Time
}

// Result is how the object stands after Apply.
type Result struct {
	// Object is nil if there is none.
	Object *unstructured.Unstructured
	// IsCurrent is set if the object has the present manifest, from this call or an earlier one.
	IsCurrent bool
}

// Apply brings the object in line with its manifest. The result is valid also with an error.
func (a *Applier) Apply(ctx context.Context, request Request) (Result, error) {
	op, err := a.newOperation(request)
	if err != nil {
		return Result{Object: request.Live}, err
	}
	if err := op.checkOtherTeams(ctx); err != nil {
		// Feedback rules must not read it either.
		return Result{}, err
	}
	if err := op.checkDroppedHaveStopped(ctx, request.Dropped); err != nil {
		return Result{Object: request.Live}, err
	}
	object, err := op.applyWithBackoff(ctx, request.Repairs, request.Now)
	return Result{Object: object, IsCurrent: err == nil || op.isUnchanged()}, err
}

// operation is one call of Apply.
type operation struct {
	applier  *Applier
	work     *workv1.ManifestWork
	manifest *workload.Manifest
	resource dynamic.ResourceInterface

	// ownerKey and owner are the annotation that is written with the manifest.
	ownerKey string
	owner    workload.Owner
	// managers are the field managers that the work uses for the object, or did last.
	managers applyplan.Managers

	// live is nil if the object does not exist.
	live *unstructured.Unstructured
	// previousOwner is the work's annotation on the live object. It is nil if the work has not applied that.
	previousOwner *workload.Owner
	// otherOwners are the annotations of other works on the live object, by key.
	otherOwners map[string]workload.Owner
	// mustNotForce is set if one of those is another team's, from which not even an edit may take a field.
	mustNotForce bool
}

func (a *Applier) newOperation(request Request) (*operation, error) {
	owner, err := a.HubHash.NewOwner(request.Work, request.Manifest)
	if err != nil {
		return nil, err
	}
	op := &operation{
		applier:  a,
		work:     request.Work,
		manifest: request.Manifest,
		resource: request.Resource,
		ownerKey: a.HubHash.OwnerKey(request.Work.Name),
		owner:    owner,
		live:     request.Live,
	}
	op.previousOwner, op.otherOwners = a.HubHash.Owners(request.Live, request.Work.Name)
	if op.manifest.Strategy() == workv1.UpdateStrategyTypeServerSideApply {
		op.owner.Manager = cmp.Or(op.serverSideConfig().FieldManager, workv1.DefaultFieldManager)
		if duplicates := applyplan.DuplicateKeysIn(op.manifest.Object); len(duplicates) > 0 {
			return nil, fmt.Errorf("%w: %s is there more than once, which ServerSideApply refuses: keep one, or use the strategy Update",
				workload.ErrRefused, duplicates[0])
		}
	}
	op.managers = applyplan.Managers{op.owner.Manager}
	if op.previousOwner != nil {
		op.managers = append(op.managers, op.previousOwner.Manager)
	}
	return op, nil
}

// isUnchanged reports whether the work has applied this very manifest to the live object before.
func (op *operation) isUnchanged() bool {
	return op.previousOwner != nil && op.previousOwner.Digest == op.owner.Digest
}

// isEdited reports whether the work has applied another manifest to the live object before.
func (op *operation) isEdited() bool { return op.previousOwner != nil && !op.isUnchanged() }

// checkDroppedHaveStopped fails while a work that stops first must not create the object. It tries the object in a dry run
// before it lets the pruning go on, so that a bad edit stops nothing.
func (op *operation) checkDroppedHaveStopped(ctx context.Context, dropped []workload.Ref) error {
	if op.live != nil || !protocol.StopsFirst(op.work) || op.manifest.IsReadOnly() {
		return nil
	}
	for _, old := range dropped {
		if !removal.MayClash(op.manifest.ID(), old.ResourceIdentifier) {
			continue
		}
		// The record may still list an object that has gone, as when the hub is out of reach.
		live, err := member.FindAnyVersion(ctx, op.applier.Member.Typed, &old)
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		if err := op.checkCanCreate(ctx); err != nil {
			return err
		}
		return reconcile.Waiting(ReasonWaitingForPrune, "%s has to stop first", workload.Describe(old.ResourceIdentifier)).After(deletionPoll)
	}
	return nil
}
