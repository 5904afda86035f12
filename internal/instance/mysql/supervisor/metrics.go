package supervisor

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (i *instance) metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := i.observe(r.Context())
		registry := prometheus.NewRegistry()
		gauge := func(name, help string, value float64) {
			options := prometheus.GaugeOpts{Name: "berth_mysql_" + name, Help: help}
			registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return value }))
		}
		gauge("up", "Whether mysqld answers.", oneIf(v.Running))
		gauge("writable", "Whether the member is the primary, and takes writes.", oneIf(v.Writable))
		gauge("readable", "Whether the member is recent enough to be sent reads.", oneIf(v.Readable))
		gauge("lag_seconds", "The age of the oldest transaction that is being applied.", v.Lag.Seconds())
		gauge("backlog_transactions", "The transactions that are received and not yet applied.", float64(v.Backlog()))
		if v.Standby {
			gauge("source_up", "Whether the outside server that a standby follows answers.", oneIf(v.SourceStatus.Reachable))
			behind := v.SourceStatus.Executed.Minus(v.Executed).Count()
			gauge("source_behind_transactions",
				"The transactions that the outside server was last seen to have, and the member lacks.", float64(behind))
		}
		gauge("epoch", "The highest epoch that berth has given the member.", float64(v.Epoch))
		gauge("volume_size_bytes", "The size of the member's volume.", float64(v.Disk.Size))
		gauge("volume_free_bytes", "The free space on the member's volume.", float64(v.Disk.Free))
		gauge("working", "Whether the member takes a backup or prepares a restore.", oneIf(v.Working))
		if _, archived := i.archiver.current(); !archived.Until.IsZero() {
			gauge("archived_until_seconds", "The time up to which the primary has archived its binary logs.", float64(archived.Until.Unix()))
		}
		restarts := prometheus.CounterOpts{Name: "berth_mysql_restarts_total", Help: "How often mysqld has ended in this container."}
		registry.MustRegister(prometheus.NewCounterFunc(restarts, func() float64 { return float64(i.server.state().restarts) }))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
