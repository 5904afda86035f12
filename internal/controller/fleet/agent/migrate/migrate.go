// Package migrate takes a member over from Open Cluster Management's agent.
//
// That agent's AppliedManifestWorks own the objects that it has applied, so deleting one, or its CRD, would delete data too.
// Before berth acts on a work, it frees the work's objects from those records, and then deletes the records.
package migrate

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

// Migrator knows the records that are still to be taken over. It is safe for concurrent use.
type Migrator struct {
	member  *member.Client
	hubHash workload.HubHash

	mu sync.Mutex
	// pending has the names of those records, by the name of their work.
	pending map[string][]string
}

// New takes all records of the member, and recognises those of Open Cluster Management's agent by their finalizer.
func New(c *member.Client, hubHash workload.HubHash, records []*workv1.AppliedManifestWork) *Migrator {
	pending := map[string][]string{}
	for _, record := range records {
		if controllerutil.ContainsFinalizer(record, workv1.AppliedManifestWorkFinalizer) {
			work := record.Spec.ManifestWorkName
			pending[work] = append(pending[work], record.Name)
		}
	}
	return &Migrator{member: c, hubHash: hubHash, pending: pending}
}

// Migrate returns nil once the work has no such record left. A record under another hub hash is taken over only if this hub has the
// work, since it may then be this hub's under an earlier address.
func (m *Migrator) Migrate(ctx context.Context, work string, isOnHub bool) error {
	m.mu.Lock()
	names := m.pending[work]
	m.mu.Unlock()
	for _, name := range names {
		record, err := kube.Find[workv1.AppliedManifestWork](ctx, m.member.Typed, "", name)
		if err != nil {
			return err
		}
		if record != nil && (isOnHub || name == m.hubHash.RecordName(work)) {
			if err := m.deleteRecord(ctx, record); err != nil {
				return err
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pending, work)
	return nil
}

// deleteRecord deletes a record, and none of its objects. It returns kube.ErrStale until the record is gone, since the work's own
// record may need its name.
func (m *Migrator) deleteRecord(ctx context.Context, record *workv1.AppliedManifestWork) error {
	isRecord := func(owner metav1.OwnerReference) bool { return owner.UID == record.UID }
	err := m.member.EditAll(ctx, record.Status.AppliedResources, func(object *unstructured.Unstructured) {
		if owners := object.GetOwnerReferences(); len(owners) > 0 {
			object.SetOwnerReferences(slices.DeleteFunc(owners, isRecord))
		}
	})
	if err != nil {
		return err
	}
	// With this policy, the garbage collector frees the objects that the record owns and does not list yet.
	orphan := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	if err := m.member.Typed.Delete(ctx, record, client.Preconditions{UID: &record.UID}, orphan); err != nil {
		return client.IgnoreNotFound(err)
	}
	deleting, err := kube.Find[workv1.AppliedManifestWork](ctx, m.member.Typed, "", record.Name)
	if err != nil {
		return err
	}
	if deleting == nil {
		return nil
	}
	err = kube.Patch(ctx, m.member.Typed, deleting, func() { controllerutil.RemoveFinalizer(deleting, workv1.AppliedManifestWorkFinalizer) })
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return kube.ErrStale
}
