package manifestwork

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/kube"
)

// recordName is as Open Cluster Management's agent has it, where that fits.
func (d *delivery) recordName(work string) string {
	name := d.HubHash + "-" + work
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return strings.TrimRight(name[:200], ".-") + "-" + digestOf([]byte(name))
	}
	return name
}

func contains(entries []entry, e entry) bool {
	return slices.ContainsFunc(entries, func(other entry) bool { return other.ResourceIdentifier == e.ResourceIdentifier })
}

// note adds entries to a record, which it reads or creates unless it is given.
func (d *delivery) note(ctx context.Context, record *workv1.AppliedManifestWork, name, work string, entries []entry) (_ *workv1.AppliedManifestWork, err error) {
	if record == nil {
		record, err = kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", name)
		if err != nil {
			return nil, err
		}
	}
	if record == nil {
		record = &workv1.AppliedManifestWork{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       workv1.AppliedManifestWorkSpec{HubHash: d.HubHash, AgentID: d.Agent, ManifestWorkName: work},
		}
		if err := d.Member.Create(ctx, record); err != nil {
			return nil, err
		}
	}
	listed := record.Status.AppliedResources
	return record, d.relist(ctx, record, slices.Concat(listed, slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return contains(listed, e) })))
}

// relist differs from kube.UpdateStatus in that a record which has gone is a failure.
func (d *delivery) relist(ctx context.Context, record *workv1.AppliedManifestWork, entries []entry) error {
	if slices.Equal(record.Status.AppliedResources, entries) && record.Status.EvictionStartTime == nil {
		return nil
	}
	record.Status = workv1.AppliedManifestWorkStatus{AppliedResources: entries}
	return kube.StaleIfGone(d.Member.Status().Update(ctx, record))
}
