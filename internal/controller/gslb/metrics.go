package gslb

import (
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/version"
)

func gslbGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
}

// The names and labels that begin with k8gb are its own, so that its dashboards keep working.
var (
	healthyRecords = gslbGauge("k8gb_gslb_healthy_records", "Addresses in a Gslb's answers.")
	localRecords   = gslbGauge("k8gb_gslb_healthy_local_records", "Addresses of this site in a Gslb's answers.", "geotag")
	hostsByHealth  = gslbGauge("k8gb_gslb_service_status_num", "Hosts by the health of their Services at this site.", "status")
	targetsByName  = gslbGauge("k8gb_endpoint_status_num", "Addresses of each name.", "dns_name")
	byStrategy     = map[k8gbv1.StrategyType]*prometheus.Desc{
		k8gbv1.RoundRobin: gslbGauge("k8gb_gslb_status_count_for_roundrobin", "Addresses answered, by the host's health at this site.", "status"),
		k8gbv1.Failover:   gslbGauge("k8gb_gslb_status_count_for_failover", "Addresses answered, by the host's health and this site's role.", "status"),
		k8gbv1.GeoIP:      gslbGauge("k8gb_gslb_status_count_for_geoip", "Addresses answered, by the host's health at this site.", "status"),
	}
	runtimeInfo = prometheus.NewDesc("k8gb_runtime_info", "The running build.", []string{"namespace", "k8gb_version", "go_version", "arch", "os", "git_sha"}, nil)
	responses   = prometheus.NewDesc("berth_dns_responses_total", "DNS responses, by their code.", []string{"rcode"}, nil)
	peerUp      = prometheus.NewDesc("berth_dns_peer_up", "1 while another site answers this replica's polls.", []string{"zone", "geotag"}, nil)
)

// collector reads the engine when it is scraped, so that nothing of a deleted Gslb lingers.
type collector struct {
	site          *Site
	loops, errors *prometheus.CounterVec
}

func newCollector(site *Site) *collector {
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"namespace", "name"})
	}
	return &collector{
		site,
		counter("k8gb_gslb_reconciliation_loops_total", "Times that the leader brought a Gslb up to date."),
		counter("k8gb_gslb_errors_total", "Times that this failed."),
	}
}

func (c *collector) count(key source.Key, err error) {
	loops, errors := c.loops.WithLabelValues(key.Namespace, key.Name), c.errors.WithLabelValues(key.Namespace, key.Name)
	if err != nil && !kube.IsStale(err) {
		errors.Inc()
	} else {
		loops.Inc()
	}
}

func (c *collector) forget(key source.Key) {
	c.loops.DeleteLabelValues(key.Namespace, key.Name)
	c.errors.DeleteLabelValues(key.Namespace, key.Name)
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.loops.Describe(out)
	c.errors.Describe(out)
	for _, desc := range []*prometheus.Desc{healthyRecords, localRecords, hostsByHealth, targetsByName, runtimeInfo, responses, peerUp} {
		out <- desc
	}
	for _, desc := range byStrategy {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.loops.Collect(out)
	c.errors.Collect(out)
	o := c.site.options
	out <- prometheus.MustNewConstMetric(runtimeInfo, prometheus.GaugeValue, 1, o.Namespace, "berth-"+version.Get().Berth, runtime.Version(), runtime.GOARCH, runtime.GOOS, "")
	for rcode, count := range o.Server.Responses() {
		out <- prometheus.MustNewConstMetric(responses, prometheus.CounterValue, float64(count), rcode)
	}
	for _, zone := range c.site.engine.Zones() {
		for tag, peer := range zone.Peers {
			up := 0.0
			if peer.Up() {
				up = 1
			}
			out <- prometheus.MustNewConstMetric(peerUp, prometheus.GaugeValue, up, zone.Zone.Name, tag)
		}
	}
	for _, result := range c.site.engine.Results() {
		// The labels have no group, so of several Gslbs with one name, that of the newest group speaks.
		shadowed := slices.ContainsFunc(source.GslbKinds[:slices.Index(source.GslbKinds, result.Key.Kind)], func(kind schema.GroupKind) bool {
			return c.site.engine.Result(source.Key{Kind: kind, Namespace: result.Key.Namespace, Name: result.Key.Name}) != nil
		})
		if !shadowed && !result.IsMigrated() {
			collectGslb(out, result, o.GeoTag)
		}
	}
}

func collectGslb(out chan<- prometheus.Metric, result *engine.Result, tag string) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), append([]string{result.Key.Namespace, result.Key.Name}, labels...)...)
	}
	hosts, answered, healthOf := map[k8gbv1.Health]int{}, map[k8gbv1.Health]int{}, map[string]k8gbv1.Health{}
	for _, host := range result.Hosts {
		hosts[host.Health]++
		healthOf[host.Host] = host.Health
	}
	var all []netip.Addr
	for _, answer := range result.Answers {
		all = append(all, answer.Addresses()...)
		answered[healthOf[answer.Host]] += len(answer.Addresses())
	}
	gauge(healthyRecords, len(all))
	gauge(localRecords, len(slices.DeleteFunc(slices.Clone(result.Addresses), func(a netip.Addr) bool { return !slices.Contains(all, a) })), tag)
	role := ""
	if ranking := result.Policy.Ranking; len(ranking) > 0 {
		role = "_secondary"
		if strings.EqualFold(ranking[0], tag) {
			role = "_primary"
		}
	}
	for _, health := range []k8gbv1.Health{k8gbv1.Healthy, k8gbv1.Unhealthy, k8gbv1.NotFound} {
		gauge(hostsByHealth, hosts[health], string(health))
		if desc := byStrategy[result.Policy.Strategy]; desc != nil {
			gauge(desc, answered[health], string(health)+role)
		}
	}
	targets := map[string]int{}
	for _, endpoint := range endpointsOf(result) {
		targets[endpoint.DNSName] += len(endpoint.Targets)
	}
	for name, count := range targets {
		gauge(targetsByName, count, name)
	}
}
