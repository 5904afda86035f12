package web

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// These are the metrics of controller-runtime that berth_queue_depth is derived from.
const (
	// workersMetric has a series for every controller that has started.
	workersMetric = "controller_runtime_max_concurrent_reconciles"
	// depthMetric has a series for each priority that a queue has seen, and so none before the first request.
	depthMetric = "workqueue_depth"

	controllerLabel = "controller"
)

// Metrics is what /metrics serves: all of a registry, and berth_queue_depth for each controller in it.
type Metrics struct {
	Registry prometheus.Gatherer

	mu sync.Mutex
	// abandoned counts the requests that were left in the queues of stopped controllers, by the controller's name.
	abandoned map[string]float64
}

// Gather implements prometheus.Gatherer.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	families, err := m.Registry.Gather()
	if err != nil {
		return families, err
	}
	depth := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_queue_depth",
		Help: "The requests that wait for a worker of the controller.",
	}, []string{controllerLabel})
	queued := sumByController(families, depthMetric)
	m.mu.Lock()
	for name := range sumByController(families, workersMetric) {
		depth.WithLabelValues(name).Set(max(0, queued[name]-m.abandoned[name]))
	}
	m.mu.Unlock()

	derived := prometheus.NewRegistry()
	derived.MustRegister(depth)
	own, err := derived.Gather()
	return append(families, own...), err
}

// ForgetQueues is called when all controllers have stopped. controller-runtime goes on counting what was left
// in their queues, so a replica that leads again would otherwise never report an empty queue.
func (m *Metrics) ForgetQueues() {
	// Gather returns what it can even if another collector fails.
	families, _ := m.Registry.Gather()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.abandoned = sumByController(families, depthMetric)
}

// sumByController adds up the series of one gauge for each controller.
func sumByController(families []*dto.MetricFamily, gauge string) map[string]float64 {
	sums := map[string]float64{}
	for _, family := range families {
		if family.GetName() != gauge {
			continue
		}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if label.GetName() == controllerLabel {
					sums[label.GetValue()] += series.GetGauge().GetValue()
				}
			}
		}
	}
	return sums
}
