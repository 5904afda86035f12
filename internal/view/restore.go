package view

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// Compare says how the world differs from the snapshot, as far as BMCs and agents have told.
func Compare(ctx context.Context, reader client.Reader) (*berthv1.HubRestore, *restorehold.Diff, error) {
	record, err := restorehold.Find(ctx, reader)
	if err != nil {
		return nil, nil, err
	} else if record == nil {
		return nil, nil, errors.New("this hub was not restored from a snapshot, so it holds nothing")
	}
	diff := &restorehold.Diff{Differences: []restorehold.Difference{}, Unseen: []restorehold.Unseen{}}
	if err := errors.Join(metal.Compare(ctx, reader, record, diff), fleet.Compare(ctx, reader, record, diff)); err != nil {
		return nil, nil, fmt.Errorf("compare the hub: %w", err)
	}
	diff.Seal(record)
	return record, diff, nil
}

// restoreReport has a table only until the restore is confirmed. What stays held after that says so itself.
func restoreReport(ctx context.Context, reader client.Reader) (report.Report, error) {
	record, err := restorehold.FindIfAllowed(ctx, reader)
	if !record.HoldsAll() {
		return nil, err
	}
	table := report.Table{Title: "Restore", Kind: "HubRestore", Facts: []string{"saved"}}
	held := status.Waiting(restorehold.Outcome.Reason,
		"servers, clusters, brokers and DNS delegations are held until you have seen berth snapshot diff, and confirmed")
	table.Add(record, held, record.Spec.SavedAt.UTC().Format(restorehold.TimeLayout))
	return report.Report{table}, nil
}
