// Package binding hands the Secrets of services to workloads, by the Service Binding specification.
//
// This package starts the area's controller, and reports on its objects. The work is done in the packages below it:
//
//   - servicebinding is the controller of ServiceBindings.
//   - projection edits a workload in memory, so that it has the right volumes, mounts and variables.
//   - migrate takes over workloads that the specification's reference runtime has bound.
package binding

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/binding/servicebinding"
)

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	return servicebinding.Setup(ctx, mgr)
}
