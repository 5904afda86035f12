package metrics

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/resources"
)

var (
	healthyRecords = gslbGauge("k8gb_gslb_healthy_records", "Addresses in a Gslb's answers.")
	localRecords   = gslbGauge("k8gb_gslb_healthy_local_records", "Addresses of this site in a Gslb's answers.", "geotag")
	hostsByHealth  = gslbGauge("k8gb_gslb_service_status_num", "Hosts by the health of their Services at this site.", "status")
	targetsByName  = gslbGauge("k8gb_endpoint_status_num", "Addresses of each name.", "dns_name")

	addressesByStrategy = map[k8gbv1.StrategyType]*prometheus.Desc{
		k8gbv1.RoundRobin: gslbGauge("k8gb_gslb_status_count_for_roundrobin",
			"Addresses answered, by the host's health at this site.", "status"),
		k8gbv1.Failover: gslbGauge("k8gb_gslb_status_count_for_failover",
			"Addresses answered, by the host's health and this site's role.", "status"),
		k8gbv1.GeoIP: gslbGauge("k8gb_gslb_status_count_for_geoip",
			"Addresses answered, by the host's health at this site.", "status"),
	}
)

func gslbGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
}

func gslbCounter(name, help string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"namespace", "name"})
}

// gslbGauges sends the gauges of one Gslb.
type gslbGauges struct {
	out    chan<- prometheus.Metric
	result *engine.Result
	geoTag string
}

func (g gslbGauges) collect() {
	g.collectRecords()
	g.collectHealth()
	g.collectTargets()
}

func (g gslbGauges) send(desc *prometheus.Desc, value int, labels ...string) {
	key := g.result.Gslb.Key
	labels = append([]string{key.Namespace, key.Name}, labels...)
	g.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (g gslbGauges) collectRecords() {
	var answered []netip.Addr
	for _, answer := range g.result.Answers {
		answered = append(answered, answer.Addresses()...)
	}
	local := 0
	for _, address := range g.result.Addresses {
		if slices.Contains(answered, address) {
			local++
		}
	}
	g.send(healthyRecords, len(answered))
	g.send(localRecords, local, g.geoTag)
}

func (g gslbGauges) collectHealth() {
	healthByHost := map[string]k8gbv1.Health{}
	hosts := map[k8gbv1.Health]int{}
	for _, host := range g.result.Observed.Hosts {
		healthByHost[host.Host] = host.Health
		hosts[host.Health]++
	}
	addresses := map[k8gbv1.Health]int{}
	for _, answer := range g.result.Answers {
		addresses[healthByHost[answer.Host]] += len(answer.Addresses())
	}
	for _, health := range []k8gbv1.Health{k8gbv1.Healthy, k8gbv1.Unhealthy, k8gbv1.NotFound} {
		g.send(hostsByHealth, hosts[health], string(health))
		if desc := addressesByStrategy[g.result.Observed.Policy.Strategy]; desc != nil {
			g.send(desc, addresses[health], string(health)+g.roleSuffix())
		}
	}
}

// roleSuffix is empty for all strategies but failover.
func (g gslbGauges) roleSuffix() string {
	ranking := g.result.Observed.Policy.Ranking
	switch {
	case len(ranking) == 0:
		return ""
	case strings.EqualFold(ranking[0], g.geoTag):
		return "_primary"
	default:
		return "_secondary"
	}
}

func (g gslbGauges) collectTargets() {
	targets := map[string]int{}
	for _, endpoint := range resources.MirrorEndpoints(g.result.Answers) {
		targets[endpoint.DNSName] += len(endpoint.Targets)
	}
	for name, count := range targets {
		g.send(targetsByName, count, name)
	}
}
