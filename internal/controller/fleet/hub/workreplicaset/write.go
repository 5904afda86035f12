package workreplicaset

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
)

// writer carries out one plan for one set.
type writer struct {
	*reconciler

	set    *workSet
	memory *memory
}

// carryOut takes the stored record, which may be nil. Once that is written it tries every write.
func (w writer) carryOut(ctx context.Context, plan workplan.Plan, record *berthv1.RolloutRecord) error {
	if plan.Record != nil {
		if err := w.saveRecord(ctx, record, plan.Record); err != nil {
			return fmt.Errorf("store the set's RolloutRecord: %w", err)
		}
	}
	return kube.MoreSevere(
		kube.TryForEach(kube.Writers, plan.Writes, func(write workplan.Write) error { return w.write(ctx, write) }),
		kube.TryForEach(kube.Writers, plan.ReportRequests, func(cluster string) error { return RequestReport(ctx, w.client, cluster) }))
}

func (w writer) saveRecord(ctx context.Context, stored *berthv1.RolloutRecord, spec *berthv1.RolloutRecordSpec) (err error) {
	record := &berthv1.RolloutRecord{Spec: *spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: w.set.Namespace, Name: w.set.Name,
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: workv1alpha1.GroupVersion.String(), Kind: setKind, Name: w.set.Name, UID: w.set.UID, Controller: new(true)},
		},
	}}
	if stored == nil {
		err = w.client.Create(ctx, record)
	} else {
		record.ResourceVersion = stored.ResourceVersion
		err = kube.StaleIfGone(w.client.Update(ctx, record))
	}
	if err == nil {
		w.memory.rememberRecord(record)
	} else if kube.MayBeStored(err) {
		w.memory.unconfirmed.Add(record)
	}
	return err
}

func (w writer) write(ctx context.Context, write workplan.Write) (err error) {
	work := write.New
	switch {
	case write.Old == nil:
		err = w.create(ctx, work)
	case write.Delivers:
		err = w.client.Update(ctx, work)
	default:
		work = write.Old.DeepCopy()
		err = kube.Patch(ctx, w.client, work, func() { work.ObjectMeta, work.Spec = write.New.ObjectMeta, write.New.Spec })
	}
	if err == nil && write.Deletes {
		err = client.IgnoreNotFound(w.client.Delete(ctx, work, client.Preconditions{UID: &work.UID}))
		if err == nil {
			w.memory.rememberDeletion(work)
		}
	} else if err == nil {
		w.memory.remember(work)
	}
	if kube.MayBeStored(err) {
		w.memory.unconfirmed.Add(work)
	}
	if write.Old != nil {
		return kube.StaleIfGone(err)
	}
	return err
}

// create tells a cache that lags from a work that the cache will never list under this set.
func (w writer) create(ctx context.Context, work *workv1.ManifestWork) error {
	err := w.client.Create(ctx, work)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	other, err := kube.Find[workv1.ManifestWork](ctx, w.live, work.Namespace, work.Name)
	switch {
	case err != nil:
		return err
	case other != nil && other.Labels[api.ImportingLabel] != "":
		return fmt.Errorf("the ManifestWork %s/%s is being imported: finish the berth apply that brought it", work.Namespace, work.Name)
	case other != nil && workplan.SetOf(other) != workplan.SetOf(work):
		return fmt.Errorf("the ManifestWork %s/%s exists and is not this set's: delete it, or annotate it with %s=%s.%s",
			work.Namespace, work.Name, workplan.SetAnnotation, w.set.Namespace, w.set.Name)
	}
	return kube.ErrStale
}

// RequestReport asks the cluster's agent for a fresh SiteReport.
func RequestReport(ctx context.Context, c client.Client, name string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, api.ReportRequestedAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return client.IgnoreNotFound(c.Patch(ctx, cluster, client.RawPatch(types.MergePatchType, patch)))
}
