// Package placement picks clusters for Placements, under the API of Open Cluster Management.
//
// This package starts the area's controllers, and answers the commands that ask what the scheduler would do.
// The work is done in the packages below it:
//
//   - scheduler is the controller of Placements.
//   - schedule selects clusters, and decisions maps a selection to PlacementDecisions. Neither does any I/O.
//   - clusterset and clustersetbinding maintain the status of their kinds.
//   - tainttime records when a taint was added to a cluster.
//   - migrate decides when a Placement from another hub must keep its decisions.
package placement

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/placement/clusterset"
	"berth.dev/berth/internal/controller/placement/clustersetbinding"
	"berth.dev/berth/internal/controller/placement/scheduler"
	"berth.dev/berth/internal/controller/placement/tainttime"
)

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	if err := scheduler.Setup(ctx, mgr); err != nil {
		return err
	}
	if err := clusterset.Setup(mgr); err != nil {
		return err
	}
	if err := clustersetbinding.Setup(ctx, mgr); err != nil {
		return err
	}
	return tainttime.Setup(mgr)
}
