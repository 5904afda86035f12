package liveness

import (
	"fmt"
	"testing"
	"time"
)

// run plays 200 seconds with a period of 10, and returns the second at which each cluster's lease expires.
func run(clusters int, hubIsUp func(second int) bool, renews func(cluster, second int) bool) string {
	m := NewMonitor()
	start := time.Unix(1e9, 0)
	expiries := map[int]int{}
	renewed := make([]time.Time, clusters)
	for second := range 200 {
		now := start.Add(time.Duration(second) * time.Second)
		if hubIsUp(second) {
			m.RecordProbe(now)
		}
		for cluster := range clusters {
			if second%10 == cluster && hubIsUp(second) && renews(cluster, second) {
				// The members' clocks are a day behind.
				renewed[cluster] = now.Add(-24 * time.Hour)
			}
			name := fmt.Sprint(cluster)
			lease := Lease{RenewTime: renewed[cluster], Period: 10 * time.Second}
			if expiries[cluster] == 0 && m.Check(name, lease, now).State == Expired {
				expiries[cluster] = second
				m.Forget(name)
			}
		}
	}
	return fmt.Sprint(expiries)
}

func TestWhoseLeaseExpires(t *testing.T) {
	always := func(int) bool { return true }
	outside := func(second int) bool { return second < 25 || second >= 120 }
	for name, c := range map[string]struct{ got, want string }{
		"nobody who renews":                {run(3, always, func(_, _ int) bool { return true }), "map[]"},
		"one, after five periods":          {run(3, always, func(c, s int) bool { return c != 1 || s < 25 }), "map[1:71]"},
		"all but one":                      {run(4, always, func(c, s int) bool { return c == 0 || s < 25 }), "map[1:71 2:72 3:73]"},
		"both of two":                      {run(2, always, func(_, s int) bool { return s < 25 }), "map[0:70 1:71]"},
		"nobody for the hub's absence":     {run(2, outside, func(_, _ int) bool { return true }), "map[]"},
		"one that died during it":          {run(2, outside, func(c, s int) bool { return c == 0 || s < 25 }), "map[1:170]"},
		"nobody while the hub is isolated": {run(3, always, func(_, s int) bool { return outside(s) }), "map[]"},
		"one that died during that":        {run(3, always, func(c, s int) bool { return s < 25 || s >= 120 && c != 2 }), "map[2:170]"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}

func TestARevokedClustersSilenceIsNotTheHubsFault(t *testing.T) {
	// Each case has a letter for each silent cluster: r if it is revoked, and a if it is accepted. The first one is checked.
	for clusters, want := range map[string]State{"aaa": HubIsolated, "raaa": Expired, "aar": Expired} {
		m := NewMonitor()
		now := time.Unix(1e9, 0)
		check := func(i int) State {
			return m.Check(fmt.Sprint(i), Lease{Period: time.Second, Revoked: clusters[i] == 'r'}, now).State
		}
		for i := range clusters {
			check(i)
		}
		for range 10 {
			now = now.Add(time.Second)
			m.RecordProbe(now)
		}
		if got := check(0); got != want {
			t.Errorf("%s: got state %d, want %d", clusters, got, want)
		}
	}
}

func TestAShorterPeriodCountsFromItsEdit(t *testing.T) {
	m := NewMonitor()
	now := time.Unix(1e9, 0)
	m.Check("paris", Lease{Period: time.Minute}, now)
	for range 30 {
		now = now.Add(time.Second)
		m.RecordProbe(now)
	}
	if got := m.Check("paris", Lease{Period: time.Second}, now); got.State != Alive {
		t.Errorf("got %+v", got)
	}
}
