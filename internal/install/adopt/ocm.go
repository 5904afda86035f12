package adopt

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
)

// checkOCM asks berth's scheduler about the stored decisions.
func (p *preflight) checkOCM(ctx context.Context) error {
	placements := p.objectsOf(schema.GroupKind{Group: clusterv1.GroupName, Kind: "Placement"})
	if !p.runs("placement") || len(placements) == 0 {
		return nil
	}
	changes, err := p.planChanges(ctx, p.cluster.Client, placements)
	if err != nil && len(p.refusals) > 0 {
		// The error is most likely for an object that cannot be read, which a refusal names already.
		return nil
	}
	for _, change := range changes {
		if change.Kind == "Placement" && change.Action == dryrun.Loses {
			p.refuse("Placement %s would lose %s, as when it has a spreadPolicy or meets a PreferNoSelect taint, which OCM ignores. "+
				"Edit it, or keep its decisions for now: kubectl annotate placement %s -n %s %s=true",
				humanize.Name(change.Namespace, change.Name), humanize.List(change.Targets),
				change.Name, change.Namespace, clusterv1beta1.PlacementDisableAnnotation)
		}
	}
	return err
}
