//go:build e2e

package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// BenchmarkMySQL times each fault up to the next write that another member acknowledges through the proxy.
func BenchmarkMySQL(b *testing.B) {
	const rounds = 3
	faults := []struct {
		name  string
		cause func(d database, primary string) (undo func())
	}{
		{"killed", func(d database, primary string) func() {
			signal(d.processes(primary), syscall.SIGKILL)
			// A new pod does not wait out the kubelet's back-off.
			return func() { d.kubectl("delete", "pod", primary) }
		}},
		{"frozen", func(d database, primary string) func() {
			pids := d.processes(primary)
			signal(pids, syscall.SIGSTOP)
			return func() { signal(pids, syscall.SIGCONT) }
		}},
		{"switchover", func(d database, primary string) func() {
			d.request(d.others(primary)[0], "promote")
			return func() {}
		}},
	}
	for _, mode := range []string{async, group} {
		b.Run(mode, func(b *testing.B) {
			d := database{newFixture(b), mode}
			d.declare()
			for _, fault := range faults {
				var times []float64
				for range rounds {
					primary, l := d.awaitHealthy(), d.openLedger(false)
					l.awaitWrite(time.Now().Add(time.Second), "")
					at := time.Now()
					undo := fault.cause(d, primary)
					times = append(times, l.awaitWrite(at, primary).ended.Sub(at).Seconds())
					undo()
					l.close(2)
				}
				slices.Sort(times)
				b.ReportMetric(times[rounds/2], fault.name+"-median-s")
				b.ReportMetric(times[rounds-1], fault.name+"-worst-s")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
