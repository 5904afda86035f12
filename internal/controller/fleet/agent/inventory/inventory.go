// Package inventory keeps the records, on the member, of what the agent has put there. Each record is an AppliedManifestWork.
// There is one for each work, one for the objects that works have orphaned, and one for those that were left for their data.
package inventory

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

// Store reads and writes the records for one hub.
type Store struct {
	// Client reads from the member's API server.
	Client  client.Client
	HubHash workload.HubHash
	Agent   string
}

// Find returns a work's record, or nil if it has none.
func (s *Store) Find(ctx context.Context, work string) (*workv1.AppliedManifestWork, error) {
	return kube.Find[workv1.AppliedManifestWork](ctx, s.Client, "", s.HubHash.RecordName(work))
}

// List returns all records on the member, whoever has made them.
func (s *Store) List(ctx context.Context) ([]*workv1.AppliedManifestWork, error) {
	var records workv1.AppliedManifestWorkList
	if err := s.Client.List(ctx, &records); err != nil {
		return nil, err
	}
	return kube.Pointers(records.Items), nil
}

// Ensure returns a work's record, which it creates if there is none.
func (s *Store) Ensure(ctx context.Context, work string) (*workv1.AppliedManifestWork, error) {
	return s.ensureNamed(ctx, s.HubHash.RecordName(work), work)
}

// Ref names a work's record as an object on the member, so that it can be watched.
func (s *Store) Ref(work string) workload.Ref {
	id := workload.ID{Group: workv1.GroupName, Resource: "appliedmanifestworks", Name: s.HubHash.RecordName(work)}
	return workload.Ref{ResourceIdentifier: id, Version: "v1"}
}

func (s *Store) ensureNamed(ctx context.Context, name, work string) (*workv1.AppliedManifestWork, error) {
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, s.Client, "", name)
	if err != nil {
		return nil, err
	}
	if record != nil {
		return record, nil
	}
	record = &workv1.AppliedManifestWork{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       workv1.AppliedManifestWorkSpec{HubHash: string(s.HubHash), AgentID: s.Agent, ManifestWorkName: work},
	}
	if err := s.Client.Create(ctx, record); err != nil {
		return nil, err
	}
	return record, nil
}

// Add appends the objects that the record does not list yet. Like Replace, it calls off an eviction.
func (s *Store) Add(ctx context.Context, record *workv1.AppliedManifestWork, refs []workload.Ref) error {
	listed := record.Status.AppliedResources
	return s.Replace(ctx, record, slices.Concat(listed, workload.Without(refs, listed)))
}

// Replace sets the objects that the record lists, and calls off its eviction.
// Unlike kube.UpdateStatus, it fails if the record has gone, since the caller relies on the list being stored.
func (s *Store) Replace(ctx context.Context, record *workv1.AppliedManifestWork, refs []workload.Ref) error {
	if slices.Equal(record.Status.AppliedResources, refs) && record.Status.EvictionStartTime == nil {
		return nil
	}
	record.Status = workv1.AppliedManifestWorkStatus{AppliedResources: refs}
	return kube.StaleIfGone(s.Client.Status().Update(ctx, record))
}

// StartEviction notes when the record's work was found to be missing from the hub.
func (s *Store) StartEviction(ctx context.Context, record *workv1.AppliedManifestWork, now time.Time) error {
	record.Status.EvictionStartTime = new(metav1.NewTime(now))
	return s.Client.Status().Update(ctx, record)
}

// Delete removes a record. Its objects stay.
func (s *Store) Delete(ctx context.Context, record *workv1.AppliedManifestWork) error {
	return client.IgnoreNotFound(s.Client.Delete(ctx, record))
}
