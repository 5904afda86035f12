package placement

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/migrate"
	"berth.dev/berth/internal/controller/placement/scheduler"
)

// Choose returns the clusters that the Placement will have once the scheduler has caught up with the reader.
func Choose(ctx context.Context, reader client.Reader, placement *clusterv1beta1.Placement) (sets.Set[string], error) {
	snap, err := readSnapshot(ctx, reader, nil)
	if err != nil {
		return nil, err
	}
	stored := snap.addPlacement(placement)
	decided := stored.Clusters()
	if !scheduler.IsScheduled(placement) {
		return decided, nil
	}
	tooSlow := fmt.Errorf("the CEL expressions of the Placement %s took over %s: simplify them", placement.Name, celTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, celTimeout, tooSlow)
	defer cancel()
	snap.model.Evaluate(ctx)
	result := snap.model.Decide(client.ObjectKeyFromObject(placement), stored.SteadyBonus, time.Now())
	if result == nil || migrate.HoldMessage(placement, decided, result) != "" {
		// The Placement keeps what it has. There is an error only if its expressions ran out of time.
		return decided, context.Cause(ctx)
	}
	return result.Names(), nil
}
