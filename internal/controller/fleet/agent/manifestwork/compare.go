package manifestwork

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// compareAll compares the member with the works that the hub has, and with those that only the member has a record of.
func (r *reconciler) compareAll(ctx context.Context) (*berthv1.Comparison, error) {
	var list workv1.ManifestWorkList
	if err := r.options.HubCache.List(ctx, &list, client.InNamespace(r.options.Cluster)); err != nil {
		return nil, err
	}
	works := kube.Pointers(list.Items)
	records, err := r.inventory.List(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]*workv1.ManifestWork{}
	for _, record := range records {
		if r.options.HubHash.HasRecord(record) {
			byName[record.Spec.ManifestWorkName] = nil
		}
	}
	for _, work := range works {
		byName[work.Name] = work
	}
	comparison := &berthv1.Comparison{Of: protocol.DigestOfWorks(r.options.HeldBy, works)}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		difference, err := r.compare(ctx, name, byName[name])
		if err != nil {
			return nil, err
		}
		if difference != nil {
			comparison.Works = append(comparison.Works, *difference)
		}
	}
	return comparison, nil
}

// compare returns how the member differs from a work, or nil if it does not. The work is nil if the hub does not have it.
func (r *reconciler) compare(ctx context.Context, name string, work *workv1.ManifestWork) (*berthv1.WorkDifference, error) {
	difference := &berthv1.WorkDifference{Name: name, Unknown: work == nil}
	var wanted []workload.Ref
	if work != nil && work.DeletionTimestamp == nil {
		for _, manifest := range workload.Manifests(work, r.options.Member.RESTMapper()) {
			if errors.Is(manifest.Err, workload.ErrRefused) || manifest.IsReadOnly() {
				continue
			}
			if err := r.compareManifest(ctx, work, manifest, difference); err != nil {
				return nil, err
			}
			wanted = append(wanted, manifest.Ref)
		}
	}
	record, err := r.inventory.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	if record != nil {
		for _, extra := range workload.Without(record.Status.AppliedResources, wanted) {
			difference.Extra.Add(workload.Describe(extra.ResourceIdentifier))
		}
	}
	if difference.Missing.Count+difference.Changed.Count+difference.Extra.Count == 0 {
		return nil, nil
	}
	return difference, nil
}

// compareManifest adds one manifest to the difference. It goes by the owner annotation, which says in what form the object last came.
func (r *reconciler) compareManifest(
	ctx context.Context, work *workv1.ManifestWork, manifest *workload.Manifest, difference *berthv1.WorkDifference,
) error {
	if manifest.Err != nil {
		// The member lacks its kind.
		difference.Missing.Add(manifest.Object.GetKind() + " " + manifest.Ref.Name)
		return nil
	}
	description := workload.Describe(manifest.ID())
	live, err := member.Find(ctx, member.Resource(r.member.Dynamic, manifest.Ref), manifest.Ref.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", description, err)
	}
	if live == nil {
		if !workstatus.IsDone(&work.Status, manifest) {
			difference.Missing.Add(description)
		}
		return nil
	}
	wanted, err := r.options.HubHash.NewOwner(work, manifest)
	if err != nil {
		return err
	}
	stored, _ := r.options.HubHash.Owners(live, work.Name)
	if stored == nil && manifest.Strategy() == workv1.UpdateStrategyTypeCreateOnly {
		return nil
	}
	if stored == nil || stored.Digest != wanted.Digest || stored.Orphan != wanted.Orphan || stored.Executor != wanted.Executor {
		difference.Changed.Add(description)
	}
	return nil
}
