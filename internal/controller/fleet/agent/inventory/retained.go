package inventory

import (
	"context"
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

// The records that belong to no work.
const (
	// OrphanedRecord lists the objects that works have left on purpose, so that no later removal deletes their namespace.
	OrphanedRecord = "berth-orphaned"
	// LeftBehindRecord lists the objects that were kept for their data.
	LeftBehindRecord = "berth-left-behind"
)

// AddOrphans lists objects in OrphanedRecord. It drops those of the same namespaces that have gone, so that the record stays small.
func (s *Store) AddOrphans(ctx context.Context, orphans []workload.Ref) error {
	if len(orphans) == 0 {
		return nil
	}
	return kube.Retry(func() error {
		record, err := s.ensureNamed(ctx, OrphanedRecord, "")
		if err != nil {
			return err
		}
		added := workload.Without(orphans, record.Status.AppliedResources)
		var kept []workload.Ref
		for _, ref := range record.Status.AppliedResources {
			if slices.ContainsFunc(added, func(other workload.Ref) bool { return other.Namespace == ref.Namespace }) {
				if live, err := member.FindAnyVersion(ctx, s.Client, &ref); live == nil && err == nil {
					continue
				}
			}
			kept = append(kept, ref)
		}
		return s.Replace(ctx, record, append(kept, added...))
	})
}

// AddLeftBehind lists an object in LeftBehindRecord.
func (s *Store) AddLeftBehind(ctx context.Context, ref workload.Ref) error {
	record, err := s.ensureNamed(ctx, LeftBehindRecord, "")
	if err != nil {
		return err
	}
	return s.Add(ctx, record, []workload.Ref{ref})
}

// RefreshLeftBehind drops from LeftBehindRecord the objects that have gone, or that a work has taken back. It names the rest.
func RefreshLeftBehind(ctx context.Context, c client.Client) ([]string, error) {
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, c, "", LeftBehindRecord)
	if err != nil {
		return nil, err
	}
	if record == nil {
		return nil, nil
	}
	var left []workload.Ref
	var names []string
	for _, ref := range record.Status.AppliedResources {
		object, err := member.FindAnyVersion(ctx, c, &ref)
		if err != nil {
			return nil, err
		}
		if object != nil && object.GetAnnotations()[api.LeftByAnnotation] != "" {
			left = append(left, ref)
			names = append(names, workload.Describe(ref.ResourceIdentifier))
		}
	}
	return names, kube.UpdateStatus(ctx, c, record, func() { record.Status.AppliedResources = left })
}
