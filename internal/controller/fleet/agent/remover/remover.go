// Package remover takes a work's objects off the member. It reads how they stand, asks the package removal for a plan, and
// carries that out. The order of its writes is what keeps data safe if the agent is killed between any two.
package remover

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/dataguard"
	"berth.dev/berth/internal/controller/fleet/agent/inventory"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// PollInterval is how soon an unfinished removal goes on, since its objects are no longer watched.
	PollInterval = 500 * time.Millisecond
	// maxRounds is enough to delete a work's contents, then its namespaces, and then to see that those are gone.
	maxRounds = 3
)

// Remover removes the objects of one hub's works.
type Remover struct {
	Member    *member.Client
	Inventory *inventory.Store
	HubHash   workload.HubHash
	// Works is a cache of the hub's works, which are in the namespace Cluster.
	Works   client.Reader
	Cluster string
	// OnDataLeft is called after an object has been left behind for its data.
	OnDataLeft func()
}

// Request names the objects that a work gives up.
type Request struct {
	WorkName string
	// Work is nil if it has vanished from the hub.
	Work    *workv1.ManifestWork
	Objects []workload.Ref
}

// Remove deletes or releases the objects. It returns those that it is not done with, also with an error.
func (r *Remover) Remove(ctx context.Context, request Request) ([]workload.Ref, error) {
	remaining := request.Objects
	for range maxRounds {
		round := &round{
			remover: r,
			request: request,
			guard:   dataguard.New(r.Member),
			live:    map[workload.ID]*unstructured.Unstructured{},
		}
		objects, failure := round.observe(ctx, remaining)
		plan := removal.Next(objects)
		if err := r.Inventory.AddOrphans(ctx, plan.Orphans); err != nil {
			return remaining, err
		}
		failure = kube.MoreSevere(failure, round.executeAll(ctx, plan.Steps))
		remaining = plan.Remaining
		if failure != nil || len(plan.Steps) == 0 {
			return remaining, failure
		}
	}
	return remaining, nil
}

// RemoveAll removes the objects of a record, and then the record. It returns those that it is not done with, also with an error.
// The work is nil if it has vanished from the hub.
func (r *Remover) RemoveAll(ctx context.Context, record *workv1.AppliedManifestWork, work *workv1.ManifestWork) ([]workload.Ref, error) {
	request := Request{WorkName: record.Spec.ManifestWorkName, Work: work, Objects: record.Status.AppliedResources}
	remaining, err := r.Remove(ctx, request)
	if len(remaining) > 0 || err != nil {
		return remaining, err
	}
	return nil, r.Inventory.Delete(ctx, record)
}

// round is one reading of the objects, and the steps that rest on it.
type round struct {
	remover *Remover
	request Request
	guard   *dataguard.Guard
	// live has the objects as they were read, so that a write fails if one has changed since.
	live map[workload.ID]*unstructured.Unstructured
}
