package scheduler

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// The names and labels are Open Cluster Management's, so that its dashboards keep working.
var (
	schedulingDuration = histogram("scheduling_duration_seconds", "Time to decide one Placement.").WithLabelValues()
	bindDuration       = histogram("bind_duration_seconds", "Time to write one Placement's decisions.").WithLabelValues()
	celDuration        = histogram("cel_runtime_duration_seconds", "Time to evaluate one list of predicates on one cluster.").WithLabelValues()
	stageDuration      = histogram("plugin_duration_seconds", "Time in one filter or prioritizer.", "plugin_type", "plugin_name")
)

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	return promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Subsystem: "scheduling", Name: name, Help: help,
		ConstLabels: prometheus.Labels{"name": "placement_scheduling"},
		Buckets:     prometheus.ExponentialBuckets(1e-6, 10, 10),
	}, labels)
}

func observeSince(observer prometheus.Observer, start time.Time) {
	observer.Observe(time.Since(start).Seconds())
}

func timeStage(kind, name string) (done func()) {
	start := time.Now()
	return func() { observeSince(stageDuration.WithLabelValues(kind, name), start) }
}
