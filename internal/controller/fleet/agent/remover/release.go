package remover

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/inventory"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// ReleaseAll releases all objects of a hub's works, deletes their records, and returns how many objects that is. No agent may be running.
// The objects stay as they are, but for an annotation by which a work that brings them again takes them back.
func ReleaseAll(ctx context.Context, c *member.Client, hub workload.HubHash) (int, error) {
	store := &inventory.Store{Client: c.Typed, HubHash: hub}
	records, err := store.List(ctx)
	if err != nil {
		return 0, err
	}
	released := sets.New[types.UID]()
	for _, record := range records {
		// A record with a finalizer is one of Open Cluster Management's agent, and owns its objects.
		if !hub.HasRecord(record) || len(record.Finalizers) > 0 {
			continue
		}
		work := record.Spec.ManifestWorkName
		err := c.EditAll(ctx, record.Status.AppliedResources, func(object *unstructured.Unstructured) {
			if owner, _ := hub.Owners(object, work); owner != nil {
				released.Insert(object.GetUID())
				workload.RemoveAnnotation(object, hub.OwnerKey(work))
				workload.SetAnnotation(object, api.LeftByAnnotation, work)
			}
		})
		if err != nil {
			return 0, err
		}
		if err := store.Delete(ctx, record); err != nil {
			return 0, err
		}
	}
	return released.Len(), nil
}
