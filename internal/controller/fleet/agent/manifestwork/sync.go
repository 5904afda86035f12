package manifestwork

import (
	"context"
	"errors"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applier"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// sync applies a work that is not being deleted. The order matters: it records the objects, applies them, and only then prunes.
func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, work *workv1.ManifestWork) error {
	manifests := workload.Manifests(work, r.options.Member.RESTMapper())
	written := workload.Written(manifests)
	state := r.states.ensure(work)
	state.setSpec(work.Generation, manifests)
	asExecutor, err := r.member.Impersonate(workload.Executor(work))
	if err != nil {
		return err
	}

	// The record comes first, so that a kill leaves no object which it does not list.
	if err := r.record(ctx, work, state, written); err != nil {
		return err
	}
	r.watch(work.Name, append(resolvedRefs(manifests), r.inventory.Ref(work.Name)))
	current := &syncer{
		work:       work,
		state:      state,
		asExecutor: asExecutor,
		written:    written,
		dropped:    workload.Without(state.record.Status.AppliedResources, written),
	}

	for _, manifest := range manifests {
		if r.needsApply(state, manifest) {
			r.apply(ctx, pass, current, manifest)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	var pruneErr error
	if mayPrune(state.results) {
		pruneErr = r.prune(ctx, pass, current)
	}
	r.setStatus(ctx, pass, current, pruneErr)
	return errors.Join(applyErrors(state.results), pruneErr)
}

// syncer is what the steps of one sync share.
type syncer struct {
	work  *workv1.ManifestWork
	state *workState
	// asExecutor has the rights with which the work is applied.
	asExecutor dynamic.Interface
	// written are the objects that the work writes, and dropped those that its record lists besides.
	written []workload.Ref
	dropped []workload.Ref
}

// record lists the objects in the work's AppliedManifestWork, and keeps that in the state.
func (r *reconciler) record(ctx context.Context, work *workv1.ManifestWork, state *workState, written []workload.Ref) error {
	record := state.record
	// If a write fails, it is not known what is stored.
	state.record = nil
	if record == nil || !r.informers.IsCurrent(informerRef(r.inventory.Ref(work.Name)), record.ResourceVersion) {
		var err error
		record, err = r.inventory.Ensure(ctx, work.Name)
		if err != nil {
			return err
		}
	}
	if err := r.inventory.Add(ctx, record, written); err != nil {
		return err
	}
	state.record = record
	return nil
}

// resolvedRefs includes the objects that the work only reads.
func resolvedRefs(manifests []*workload.Manifest) []workload.Ref {
	var refs []workload.Ref
	for _, manifest := range manifests {
		if manifest.Err == nil {
			refs = append(refs, manifest.Ref)
		}
	}
	return refs
}

// needsApply is false for a manifest that has been applied, and whose object has not changed since.
func (r *reconciler) needsApply(state *workState, manifest *workload.Manifest) bool {
	last := state.results[manifest.Ordinal]
	if last == nil || last.Err != nil || state.unreported.Has(manifest.Ordinal) {
		return true
	}
	return !r.informers.IsCurrent(informerRef(manifest.Ref), last.ResourceVersion)
}

// apply applies one manifest, and keeps the result in the work's state.
func (r *reconciler) apply(ctx context.Context, pass *reconcile.Pass, current *syncer, manifest *workload.Manifest) {
	state := current.state
	previous := state.status.Load()
	result := &workstatus.Result{Manifest: manifest}
	state.results[manifest.Ordinal] = result
	if manifest.Err != nil {
		result.Err = manifest.Err
		result.Severity = severityOf(manifest.Err)
		result.FinishedSpec = workstatus.FinishedSpec(previous, manifest.ID())
		return
	}

	resource := member.Resource(current.asExecutor, manifest.Ref)
	var applied applier.Result
	// This gives up sooner than kube.Retry, so that an object which keeps changing does not hold up the work's others.
	result.Err = retry.OnError(retry.DefaultRetry, kube.IsStale, func() error {
		applied = applier.Result{}
		live, err := member.Find(ctx, resource, manifest.Ref.Name)
		result.Unread = err != nil
		result.Cleared = err == nil && live == nil && workstatus.IsDone(previous, manifest)
		if err != nil || result.Cleared {
			return err
		}
		applied, err = r.applier.Apply(ctx, applier.Request{
			Work:     current.work,
			Manifest: manifest,
			Resource: resource,
			Live:     live,
			Dropped:  current.dropped,
			Repairs:  state.repairs,
			Now:      pass.Now(),
		})
		return err
	})
	result.Severity = severityOf(result.Err)
	result.Observe(ctx, previous, applied.Object, applied.IsCurrent)

	// A Job may expire only once the hub knows of its end, so it has to be applied once more after that.
	state.unreported.Delete(manifest.Ordinal)
	if result.FinishedSpec != "" && result.FinishedSpec != workstatus.FinishedSpec(&current.work.Status, manifest.ID()) {
		state.unreported.Insert(manifest.Ordinal)
	}
}
