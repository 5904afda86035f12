package view

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("berth_"+name, help, labels, nil)
}

var (
	leader      = gauge("leader", "1 in the process that runs the controllers, which alone has the other gauges of objects.")
	readable    = gauge("objects_readable", "1 if the objects could be read for this scrape.")
	objectCount = gauge("objects", "Objects by the state that berth status gives them.", "area", "kind", "state")
	objectReady = gauge("object_ready", "1 if it is Ready, for clusters, work sets, databases, brokers and zones.",
		"kind", "namespace", "name", "reason")
	serverCount  = gauge("servers", "Servers by their phase.", "phase")
	trafficShare = gauge("traffic_share", "A site's part of a host's answers, from 0 to 1.", "host", "geotag")
	primaries    = gauge("mysql_primaries", "Members that take writes.", "namespace", "name")
	memberLag    = gauge("mysql_lag_seconds", "How far a member is behind its primary.", "namespace", "name", "pod")
	lastBackup   = gauge("mysql_last_backup_timestamp_seconds", "When the last good backup ended.", "namespace", "name")

	// namedKinds have few enough objects for a series each.
	namedKinds = []string{"ManagedCluster", "ManifestWorkReplicaSet", "PerconaServerMySQL", "RabbitmqCluster", "ZoneDelegation"}
)

// Collector reads the objects at each scrape, so that no series of a deleted object lingers.
type Collector struct{ Source *Source }

// Describe implements prometheus.Collector.
func (Collector) Describe(out chan<- *prometheus.Desc) {
	all := []*prometheus.Desc{leader, readable, objectCount, objectReady, serverCount, trafficShare, primaries, memberLag, lastBackup}
	for _, desc := range all {
		out <- desc
	}
}

type setGauge func(desc *prometheus.Desc, value float64, labels ...string)

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	isLeader := c.Source.IsLeader()
	set(leader, oneIf(isLeader))
	if !isLeader {
		return
	}
	o, err := c.Source.overview(context.Background())
	set(readable, oneIf(err == nil))
	if err != nil {
		return
	}
	for area, tables := range o.tablesByArea {
		for _, table := range tables {
			collectTable(set, area, table)
		}
	}
	for _, host := range o.view.DistinctHosts() {
		for _, site := range host.Sites {
			set(trafficShare, site.Share, host.Host, site.GeoTag)
		}
	}
	for _, database := range o.view.Databases {
		collectDatabase(set, database)
	}
}

func collectTable(set setGauge, area string, table report.Table) {
	for _, state := range []status.State{status.StateReady, status.StateWaiting, status.StatePending, status.StateStalled} {
		set(objectCount, float64(report.Report{table}.Count(state)), area, table.Kind, string(state))
	}
	if table.Kind == "Server" {
		// A Server's first fact is its phase. Available is served even at 0, so that an alert can fire on it.
		phases := map[string]float64{"Available": 0}
		for _, row := range table.Rows {
			phases[row.Facts[0]]++
		}
		for phase, count := range phases {
			set(serverCount, count, phase)
		}
	}
	if slices.Contains(namedKinds, table.Kind) {
		for _, row := range table.Rows {
			set(objectReady, oneIf(row.State == status.StateReady), table.Kind, row.Namespace, row.Name, row.Reason)
		}
	}
}

func collectDatabase(set setGauge, database report.Database) {
	writable := 0.0
	for _, member := range database.Members {
		writable += oneIf(member.Role == "primary")
		if member.LagSeconds != nil {
			set(memberLag, *member.LagSeconds, database.Namespace, database.Name, member.Pod)
		}
	}
	if len(database.Members) > 0 {
		set(primaries, writable, database.Namespace, database.Name)
	}
	if database.LastBackup > 0 {
		set(lastBackup, float64(database.LastBackup), database.Namespace, database.Name)
	}
}
