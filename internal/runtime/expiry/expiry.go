// Package expiry exports when certificates run out, as one metric for all of berth.
package expiry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var gauge = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "berth_certificate_expiry_timestamp_seconds",
	Help: "When a certificate runs out.",
}, []string{"certificate", "namespace", "name"})

// Certificate is a kind of certificate.
type Certificate string

// The kinds.
const (
	APIServer     Certificate = "api-server"
	Administrator Certificate = "administrator"
	// Kubeconfig stands for the user whose kubeconfigs end first. It has no name, since anyone may read metrics.
	Kubeconfig Certificate = "kubeconfig"
	Agent      Certificate = "agent"
	MySQL      Certificate = "mysql"
)

// Set exports the end of an object's certificate. The zero time removes it.
func (c Certificate) Set(namespace, name string, end time.Time) {
	if end.IsZero() {
		gauge.DeleteLabelValues(string(c), namespace, name)
		return
	}
	gauge.WithLabelValues(string(c), namespace, name).Set(float64(end.Unix()))
}

// Forget removes all of the kind. A controller calls it when its term ends, since another replica then has the present values.
func (c Certificate) Forget() { gauge.DeletePartialMatch(prometheus.Labels{"certificate": string(c)}) }
