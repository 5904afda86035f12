package supervisor

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (i *instance) metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, registry := i.observe(r.Context()), prometheus.NewRegistry()
		gauge := func(name, help string, value float64) {
			registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_mysql_" + name, Help: help}, func() float64 { return value }))
		}
		number := map[bool]float64{true: 1}
		gauge("up", "Whether mysqld answers.", number[v.Running])
		gauge("writable", "Whether the member is the primary, and takes writes.", number[v.Writable])
		gauge("readable", "Whether the member is recent enough to be sent reads.", number[v.Readable])
		gauge("lag_seconds", "The age of the oldest transaction that is being applied.", v.Lag.Seconds())
		gauge("backlog_transactions", "The transactions that are received and not yet applied.", float64(v.Backlog()))
		if v.Standby {
			gauge("source_up", "Whether the outside server that a standby follows answers.", number[v.SourceStatus.Reachable])
			gauge("source_behind_transactions", "The transactions that the outside server was last seen to have, and the member lacks.", float64(v.SourceStatus.Executed.Minus(v.Executed).Count()))
		}
		gauge("epoch", "The highest epoch that berth has given the member.", float64(v.Epoch))
		gauge("volume_size_bytes", "The size of the member's volume.", float64(v.Disk.Size))
		gauge("volume_free_bytes", "The free space on the member's volume.", float64(v.Disk.Free))
		gauge("working", "Whether the member takes a backup or prepares a restore.", number[v.Working])
		if _, archived := i.archiver.current(); !archived.Until.IsZero() {
			gauge("archived_until_seconds", "The time up to which the primary has archived its binary logs.", float64(archived.Until.Unix()))
		}
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "berth_mysql_restarts_total", Help: "How often mysqld has ended in this container."},
			func() float64 { return float64(i.server.state().restarts) }))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
