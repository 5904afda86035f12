package workreplicaset

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// writer applies one plan for one set.
type writer struct {
	client client.Client
	live   client.Reader
	pass   *reconcile.Pass
	set    *replicaSet
	state  *setState
}

func (r *reconciler) newWriter(pass *reconcile.Pass, set *replicaSet, state *setState) writer {
	return writer{client: r.client, live: r.live, pass: pass, set: set, state: state}
}

// apply takes the stored record, which may be nil. It saves the plan's record first, since a halt must be on record before
// its canary may go. It then tries every other write, whichever of them fail.
func (w writer) apply(ctx context.Context, plan workplan.Plan, stored *berthv1.RolloutRecord) error {
	if plan.Record != nil {
		if err := w.saveRecord(ctx, stored, plan.Record); err != nil {
			return fmt.Errorf("store the set's RolloutRecord: %w", err)
		}
	}
	writeErr := kube.TryForEach(kube.Writers, plan.Writes, func(write workplan.Write) error {
		return w.applyWrite(ctx, write)
	})
	requestErr := kube.TryForEach(kube.Writers, plan.ReportRequests, func(cluster string) error {
		return sites.RequestReport(ctx, w.client, cluster, w.pass.Now())
	})
	return kube.MoreSevere(writeErr, requestErr)
}

func (w writer) saveRecord(ctx context.Context, stored *berthv1.RolloutRecord, spec *berthv1.RolloutRecordSpec) error {
	owner := metav1.OwnerReference{
		APIVersion: workv1alpha1.GroupVersion.String(),
		Kind:       setKind,
		Name:       w.set.Name,
		UID:        w.set.UID,
		Controller: new(true),
	}
	record := &berthv1.RolloutRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.set.Namespace, Name: w.set.Name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       *spec,
	}
	var err error
	if stored == nil {
		err = w.client.Create(ctx, record)
	} else {
		record.ResourceVersion = stored.ResourceVersion
		err = kube.StaleIfGone(w.client.Update(ctx, record))
	}
	switch {
	case err == nil && stored == nil:
		w.state.record.Created(record)
	case err == nil:
		w.state.record.Updated(record)
	case kube.MayBeStored(err):
		w.state.unconfirmed.Add(record)
	}
	return err
}

// applyWrite writes one work. The next pass learns of that either from the overlay, or by waiting for the cache.
func (w writer) applyWrite(ctx context.Context, write workplan.Write) error {
	work, err := w.saveWork(ctx, write)
	if err == nil && write.Deletes {
		err = client.IgnoreNotFound(w.client.Delete(ctx, work, client.Preconditions{UID: &work.UID}))
	}
	switch {
	case err == nil && write.Deletes:
		w.state.works.Deleted(work)
	case err == nil && write.Old == nil:
		w.state.works.Created(work)
	case err == nil:
		w.state.works.Updated(work)
	case kube.MayBeStored(err):
		w.state.unconfirmed.Add(work)
	}
	if write.Old == nil {
		// For a create, NotFound means that the namespace is missing, which is a real failure.
		return err
	}
	return kube.StaleIfGone(err)
}

// saveWork creates, updates or patches a work. It returns the work that it has sent, also with an error.
func (w writer) saveWork(ctx context.Context, write workplan.Write) (*workv1.ManifestWork, error) {
	switch {
	case write.Old == nil:
		return write.New, w.createWork(ctx, write.New)
	case write.Delivers:
		return write.New, w.client.Update(ctx, write.New)
	}
	work := write.Old.DeepCopy()
	err := kube.Patch(ctx, w.client, work, func() {
		work.ObjectMeta = write.New.ObjectMeta
		work.Spec = write.New.Spec
	})
	return work, err
}

// createWork finds out why a work's name is taken: the cache may lag, or it may never list that work under this set.
func (w writer) createWork(ctx context.Context, work *workv1.ManifestWork) error {
	err := w.client.Create(ctx, work)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	other, err := kube.Find[workv1.ManifestWork](ctx, w.live, work.Namespace, work.Name)
	switch {
	case err != nil:
		return err
	case other != nil && api.IsImporting(other):
		return fmt.Errorf("the ManifestWork %s/%s is being imported: finish the berth apply that brought it", work.Namespace, work.Name)
	case other != nil && protocol.SetOf(other) != protocol.SetOf(work):
		return fmt.Errorf("the ManifestWork %s/%s exists and is not this set's: delete it, or annotate it with %s=%s.%s",
			work.Namespace, work.Name, protocol.SetAnnotation, w.set.Namespace, w.set.Name)
	}
	return kube.ErrStale
}
