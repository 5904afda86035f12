package areas

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/fleet"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal"
	"berth.dev/berth/internal/report"
	"berth.dev/berth/internal/restore"
)

// Hold readies a hub that has just been filled from a snapshot, and that nobody else can reach yet.
func Hold(ctx context.Context, c client.Client, savedAt time.Time) error {
	record := &berthv1.HubRestore{ObjectMeta: metav1.ObjectMeta{Name: berthv1.HubRestoreName}, Spec: berthv1.HubRestoreSpec{SavedAt: metav1.NewMicroTime(savedAt)}}
	// Its UID must be new, so that what agents reported after an earlier restore does not count.
	if err := c.Delete(ctx, record); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := c.Create(ctx, record); err != nil {
		return err
	}
	// The garbage collector goes on with what the snapshot had under way.
	return kube.Retry(func() error { return errors.Join(metal.Hold(ctx, c, record), fleet.Hold(ctx, c, record)) })
}

// Compare says how the world differs from the snapshot, as far as BMCs and agents have told.
func Compare(ctx context.Context, reader client.Reader) (*berthv1.HubRestore, *restore.Diff, error) {
	record, err := restore.Find(ctx, reader)
	if err != nil {
		return nil, nil, err
	} else if record == nil {
		return nil, nil, errors.New("this hub was not restored from a snapshot, so it holds nothing")
	}
	diff := &restore.Diff{Differences: []restore.Difference{}, Unseen: []restore.Unseen{}}
	if err := errors.Join(metal.Compare(ctx, reader, record, diff), fleet.Compare(ctx, reader, record, diff)); err != nil {
		return nil, nil, fmt.Errorf("compare the hub: %w", err)
	}
	diff.Seal(record)
	return record, diff, nil
}

// restoreReport has a table only until the restore is confirmed. What stays held after that says so itself.
func restoreReport(ctx context.Context, reader client.Reader) (report.Report, error) {
	record, err := restore.FindIfAllowed(ctx, reader)
	if !record.HoldsAll() {
		return nil, err
	}
	table := report.Table{Title: "Restore", Kind: "HubRestore", Facts: []string{"saved"}}
	held := kube.Waiting(restore.Held.Reason,
		"servers, clusters, brokers and DNS delegations are held until you have seen berth snapshot diff, and confirmed")
	table.Add(record, held, record.Spec.SavedAt.UTC().Format(restore.TimeLayout))
	return report.Report{table}, nil
}
