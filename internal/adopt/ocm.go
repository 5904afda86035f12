package adopt

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/report"
)

func (s *survey) fromOCM(ctx context.Context) error {
	placements := s.objectsOf(schema.GroupKind{Group: clusterv1.GroupName, Kind: "Placement"}, true)
	if !s.chose("placement") || len(placements) == 0 || len(s.obstacles) > 0 {
		return nil
	}
	changes, err := s.foresee(ctx, s.Client, placements)
	for _, change := range changes {
		if change.Action == future.Loses {
			s.warn("Placement %s %s", report.Name(change.Namespace, change.Name), change.Message)
		}
	}
	return err
}
