// Package metrics exports a site's Prometheus metrics. Those whose names begin with k8gb have
// k8gb's names and labels, so that its dashboards keep working.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/version"
)

var (
	runtimeInfo = prometheus.NewDesc("k8gb_runtime_info", "The running build.",
		[]string{"namespace", "k8gb_version", "go_version", "arch", "os", "git_sha"}, nil)
	responses = prometheus.NewDesc("berth_dns_responses_total", "DNS responses, by their code.",
		[]string{"rcode"}, nil)
	peerUp = prometheus.NewDesc("berth_dns_peer_up", "1 while another site answers this replica's polls.",
		[]string{"zone", "geotag"}, nil)
)

// Collector reads the engine when it is scraped, so that no series outlasts its Gslb.
type Collector struct {
	config *siteconfig.Config
	engine *engine.Engine
	server *dnsserver.Server

	syncs    *prometheus.CounterVec
	failures *prometheus.CounterVec
}

// NewCollector returns one that has yet to be registered.
func NewCollector(config *siteconfig.Config, e *engine.Engine, server *dnsserver.Server) *Collector {
	return &Collector{
		config:   config,
		engine:   e,
		server:   server,
		syncs:    gslbCounter("k8gb_gslb_reconciliation_loops_total", "Times that the leader brought a Gslb up to date."),
		failures: gslbCounter("k8gb_gslb_errors_total", "Times that this failed."),
	}
}

// CountSync counts one pass of the writer over a Gslb.
func (c *Collector) CountSync(key source.Key, failed bool) {
	// Both series exist from the first pass on.
	syncs := c.syncs.WithLabelValues(key.Namespace, key.Name)
	failures := c.failures.WithLabelValues(key.Namespace, key.Name)
	if failed {
		failures.Inc()
	} else {
		syncs.Inc()
	}
}

// Forget drops the counters of a Gslb that is gone.
func (c *Collector) Forget(key source.Key) {
	c.syncs.DeleteLabelValues(key.Namespace, key.Name)
	c.failures.DeleteLabelValues(key.Namespace, key.Name)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	c.syncs.Describe(out)
	c.failures.Describe(out)
	for _, desc := range []*prometheus.Desc{healthyRecords, localRecords, hostsByHealth, targetsByName, runtimeInfo, responses, peerUp} {
		out <- desc
	}
	for _, desc := range addressesByStrategy {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.syncs.Collect(out)
	c.failures.Collect(out)
	out <- prometheus.MustNewConstMetric(runtimeInfo, prometheus.GaugeValue, 1,
		c.config.Namespace, "berth-"+version.Get().Berth, runtime.Version(), runtime.GOARCH, runtime.GOOS, "")
	for rcode, count := range c.server.Responses() {
		out <- prometheus.MustNewConstMetric(responses, prometheus.CounterValue, float64(count), rcode)
	}
	c.collectPeers(out)
	for _, result := range c.engine.Results() {
		if !result.Gslb.IsMigrated() && !c.existsInNewerGroup(result.Gslb.Key) {
			gslbGauges{out: out, result: result, geoTag: c.config.GeoTag}.collect()
		}
	}
}

func (c *Collector) collectPeers(out chan<- prometheus.Metric) {
	for _, zone := range c.engine.Zones() {
		for tag, peer := range zone.Peers {
			up := 0.0
			if peer.Up() {
				up = 1
			}
			out <- prometheus.MustNewConstMetric(peerUp, prometheus.GaugeValue, up, zone.Zone.Name, tag)
		}
	}
}

// existsInNewerGroup finds the Gslbs to leave out. The labels have no group, so two with one name would have the same series.
func (c *Collector) existsInNewerGroup(key source.Key) bool {
	for _, kind := range source.GslbKinds {
		if kind == key.Kind {
			break
		}
		if c.engine.Result(key.WithKind(kind)) != nil {
			return true
		}
	}
	return false
}
