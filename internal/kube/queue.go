package kube

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// newQueue gives the queue no name, since a named one wakes the process twice a second for its metrics. Its depth is read at a scrape.
func newQueue[Request comparable](controller string, limiter workqueue.TypedRateLimiter[Request]) workqueue.TypedRateLimitingInterface[Request] {
	queue := priorityqueue.New("", func(options *priorityqueue.Opts[Request]) { options.RateLimiter = limiter })
	depth := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "berth_queue_depth", Help: "The requests that wait for a worker of the controller.", ConstLabels: prometheus.Labels{"controller": controller},
	}, func() float64 { return float64(queue.Len()) })
	// Tests run several managers in one process.
	metrics.Registry.Unregister(depth)
	_ = metrics.Registry.Register(depth)
	return queue
}
