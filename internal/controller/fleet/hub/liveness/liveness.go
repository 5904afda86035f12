// Package liveness decides when a cluster's lease has expired. It trusts only the hub's own clock,
// and counts only the time in which the hub could have received a renewal. It does no I/O.
package liveness

import (
	"sync"
	"time"
)

const (
	// ProbePeriod is how often the hub checks that its API server answers.
	ProbePeriod = time.Second
	// MaxProbeGap is the longest time between two successful probes that does not count as an outage of the hub.
	MaxProbeGap = 3 * time.Second

	missedRenewals = 5
	// minSilentClusters is how many clusters must all be silent for the hub to take itself for isolated.
	minSilentClusters = 3
)

// GracePeriod is how long a cluster with that lease period may go without a renewal.
func GracePeriod(period time.Duration) time.Duration { return missedRenewals * period }

// State is what the monitor concludes from a lease.
type State uint8

// The states.
const (
	Alive State = iota
	// HubIsolated is for an overdue lease while no cluster renews, which points to the hub's own network.
	HubIsolated
	Expired
)

// Lease is what the hub can see of a cluster's lease.
type Lease struct {
	// RenewTime is by the member's clock, so only its changes count.
	RenewTime time.Time
	Period    time.Duration
	// Revoked is set for a cluster that may not renew. Its silence says nothing about the hub.
	Revoked bool
}

// Result is the answer for one cluster.
type Result struct {
	State State
	// Renewed is true if the lease has changed since the last check.
	Renewed bool
	// RecheckAfter is when to check again if the lease does not change. It is zero for an expired lease.
	RecheckAfter time.Duration
}

// observation is a lease, and when by the hub's clock it last changed.
type observation struct {
	lease     Lease
	changedAt time.Time
}

// Monitor follows the leases that have not expired. It is safe for concurrent use.
type Monitor struct {
	mu       sync.Mutex
	clusters map[string]observation
	// lastProbe is when the API server last answered.
	lastProbe time.Time
	// reachableSince is when the hub last came back from an outage or from isolation.
	reachableSince time.Time
	// isolated is true from when all clusters are found silent until one renews.
	isolated bool
}

// NewMonitor returns a monitor that follows no cluster yet.
func NewMonitor() *Monitor { return &Monitor{clusters: map[string]observation{}} }

// IsIdle reports whether no cluster is followed.
func (m *Monitor) IsIdle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.clusters) == 0
}

// RecordProbe notes that the hub's API server has answered.
func (m *Monitor) RecordProbe(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.lastProbe) > MaxProbeGap {
		m.reachableSince = now
	}
	m.lastProbe = now
}

// Forget stops following a cluster.
func (m *Monitor) Forget(cluster string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.clusters, cluster)
}

// Check takes the cluster's present lease, and follows the cluster from then on.
func (m *Monitor) Check(cluster string, lease Lease, now time.Time) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	changedAt, renewed := m.observe(cluster, lease, now)
	silence := min(now.Sub(changedAt), now.Sub(m.reachableSince))
	remaining := GracePeriod(lease.Period) - silence
	switch {
	case remaining > 0:
		return Result{State: Alive, Renewed: renewed, RecheckAfter: remaining}
	case now.Sub(m.lastProbe) > MaxProbeGap:
		// The API server is down, so nobody can renew.
		return Result{State: Alive, RecheckAfter: ProbePeriod}
	case !lease.Revoked && m.allAreSilent(changedAt, now):
		m.isolated = true
		return Result{State: HubIsolated, RecheckAfter: lease.Period}
	}
	return Result{State: Expired}
}

// observe records the lease. It returns when that last changed, and whether it has been renewed since the last call.
func (m *Monitor) observe(cluster string, lease Lease, now time.Time) (changedAt time.Time, renewed bool) {
	last, known := m.clusters[cluster]
	renewed = known && !lease.RenewTime.IsZero() && !lease.RenewTime.Equal(last.lease.RenewTime)
	if renewed && m.isolated {
		// The other clusters get a whole grace period to reconnect.
		m.isolated = false
		m.reachableSince = now
	}
	changedAt = last.changedAt
	if renewed || lease.Period != last.lease.Period {
		changedAt = now
	}
	m.clusters[cluster] = observation{lease: lease, changedAt: changedAt}
	return changedAt, renewed
}

// allAreSilent reports whether enough clusters are overdue, and none has renewed since shortly after the given time.
func (m *Monitor) allAreSilent(since, now time.Time) bool {
	silent := 0
	for _, other := range m.clusters {
		age := now.Sub(other.changedAt)
		isOverdue := age >= 2*other.lease.Period
		// A cluster with a long period is not overdue for a long time, so only a recent renewal shows that the hub is reachable.
		if !isOverdue && age < now.Sub(since)/2 {
			return false
		}
		if isOverdue && !other.lease.Revoked {
			silent++
		}
	}
	return silent >= minSilentClusters
}
