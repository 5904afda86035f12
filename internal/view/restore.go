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

// RestoreDiff says how servers and members differ from a restored hub, as far as BMCs and agents have reported.
func RestoreDiff(ctx context.Context, reader client.Reader) (*berthv1.HubRestore, *restorehold.Diff, error) {
	record, err := restorehold.Find(ctx, reader)
	if err != nil {
		return nil, nil, err
	}
	if record == nil {
		return nil, nil, errors.New("this hub was not restored from a snapshot, so it holds nothing")
	}
	diff := &restorehold.Diff{Differences: []restorehold.Difference{}, Unseen: []restorehold.Unseen{}}
	if err := errors.Join(metal.Compare(ctx, reader, record, diff), fleet.Compare(ctx, reader, record, diff)); err != nil {
		return nil, nil, fmt.Errorf("compare the hub: %w", err)
	}
	diff.Finish(record)
	return record, diff, nil
}

// restoreReport has a table only until the restore is confirmed. An object that stays held after that says so in its own row.
func restoreReport(ctx context.Context, reader client.Reader) (report.Report, error) {
	record, err := restorehold.FindIfAllowed(ctx, reader)
	if err != nil {
		return nil, err
	}
	if !record.HoldsAll() {
		return nil, nil
	}
	table := report.Table{Title: "Restore", Kind: "HubRestore", Facts: []string{"saved"}}
	held := status.Waiting(status.Restored.Reason,
		"servers, clusters, brokers and DNS delegations are held until you have seen berth snapshot diff, and confirmed")
	table.Add(record, held, record.Spec.SavedAt.UTC().Format(restorehold.TimeLayout))
	return report.Report{table}, nil
}
