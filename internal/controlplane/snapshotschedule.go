package controlplane

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/digest"
)

// scheduleCheckPeriod is how soon a snapshot that has failed is tried again, and a clock that was set is noticed.
const scheduleCheckPeriod = time.Minute

func exportSnapshotAge(dir datadir.Dir) {
	promauto.With(metrics.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "berth_snapshot_age_seconds",
		Help: "The time since a snapshot of the hub was last saved, or infinity if none has been.",
	}, func() float64 {
		if last := dir.LastSnapshot(); !last.IsZero() {
			return time.Since(last).Seconds()
		}
		return math.Inf(1)
	})
}

func (p *controlPlane) runSnapshotSchedule(ctx context.Context) {
	schedule := p.options.Snapshots
	if schedule == nil || schedule.When == nil {
		return
	}
	var lastFailure string
	for {
		// The schedule counts in whole seconds, so the wait begins before the snapshot does.
		next := time.After(min(time.Until(schedule.When.Next(time.Now())), scheduleCheckPeriod))
		err := p.saveSnapshotIfDue(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			slog.Error("The scheduled snapshot has failed", "error", err)
			fmt.Fprintln(p.options.Out, time.Now().Format(time.DateTime),
				"Warning: the scheduled snapshot has failed, and will be tried again:", err)
		}
		if err == nil {
			lastFailure = ""
		}
		select {
		case <-ctx.Done():
			return
		case <-next:
		}
	}
}

func (p *controlPlane) saveSnapshotIfDue(ctx context.Context) error {
	// The files' names tell hubs apart, so that those which share a folder do not delete each other's.
	var namespace corev1.Namespace
	if err := p.client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &namespace); err != nil {
		return err
	}
	prefix := "hub-" + digest.Short(namespace.UID, 4) + "-"
	schedule, now := p.options.Snapshots, time.Now()
	isDue, err := schedule.IsDue(prefix, now)
	if !p.needsSnapshot.Swap(false) && !isDue {
		return err
	}
	content, err := p.takeSnapshot(ctx)
	var path string
	if err == nil {
		path, err = schedule.Save(prefix, now, content)
	}
	if err != nil {
		p.needsSnapshot.Store(true)
		return err
	}
	slog.Info("Saved a snapshot", "path", path)
	if err := p.options.Dir.SaveLastSnapshot(now); err != nil {
		return err
	}
	return schedule.Prune(prefix, now)
}
