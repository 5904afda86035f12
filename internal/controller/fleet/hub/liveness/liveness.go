// Package liveness decides when a silent cluster is dead. It trusts only the hub's own clock,
// and counts only time in which the hub could have heard. It does no I/O.
package liveness

import (
	"sync"
	"time"
)

const (
	// WitnessPeriod is how often the hub checks that it is there.
	WitnessPeriod = time.Second
	// WitnessGap is the longest time between two checks that is no absence.
	WitnessGap = 3 * time.Second

	missedRenewals = 5
	// crowd is the least number of clusters whose common silence is blamed on the hub.
	crowd = 3
)

// Grace is how long a cluster may be silent.
func Grace(period time.Duration) time.Duration { return missedRenewals * period }

// State is what a cluster is taken for.
type State uint8

// The states.
const (
	Alive State = iota
	Spared
	Dead
)

// Sign is what the hub can see of a cluster.
type Sign struct {
	// Renewed is by the member's clock. Only its changes count.
	Renewed time.Time
	Period  time.Duration
	// Revoked explains a silence.
	Revoked bool
}

// Verdict is the answer for one cluster.
type Verdict struct {
	State State
	// Renewed is true if the lease has changed since the last check.
	Renewed bool
	Again   time.Duration
}

type record struct {
	Sign

	heard time.Time
}

// Monitor follows the clusters that are not yet taken for dead.
type Monitor struct {
	mu       sync.Mutex
	clusters map[string]record
	// witnessed is when the hub was last there, and resumed when it last came back.
	witnessed, resumed time.Time
	// isolated is true from when all are found silent until one is heard.
	isolated bool
}

// NewMonitor returns one that has heard nobody.
func NewMonitor() *Monitor { return &Monitor{clusters: map[string]record{}} }

// IsIdle reports whether no cluster is followed.
func (m *Monitor) IsIdle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.clusters) == 0
}

// Witness notes that the hub's API server answers.
func (m *Monitor) Witness(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.witnessed) > WitnessGap {
		m.resumed = now
	}
	m.witnessed = now
}

// Forget stops following a cluster.
func (m *Monitor) Forget(cluster string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.clusters, cluster)
}

// Check takes the cluster's present sign.
func (m *Monitor) Check(cluster string, sign Sign, now time.Time) (v Verdict) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, known := m.clusters[cluster]
	v.Renewed = known && !sign.Renewed.IsZero() && !sign.Renewed.Equal(r.Renewed)
	if v.Renewed && m.isolated {
		// The others get the whole grace to find their way back.
		m.isolated, m.resumed = false, now
	}
	if v.Renewed || sign.Period != r.Period {
		r.heard = now
	}
	r.Sign = sign
	m.clusters[cluster] = r
	v.Again = Grace(sign.Period) - min(now.Sub(r.heard), now.Sub(m.resumed))
	switch {
	case v.Again > 0:
	case now.Sub(m.witnessed) > WitnessGap:
		v.Again = WitnessPeriod
	case !sign.Revoked && m.allAreSilent(r.heard, now):
		m.isolated, v.State, v.Again = true, Spared, sign.Period
	default:
		v.State, v.Again = Dead, 0
	}
	return v
}

// allAreSilent reports whether nobody has been heard since shortly after the given time.
func (m *Monitor) allAreSilent(since, now time.Time) bool {
	silent := 0
	for _, r := range m.clusters {
		// One that renews rarely may be well, though not heard from yet.
		if now.Sub(r.heard) < 2*r.Period && now.Sub(r.heard) < now.Sub(since)/2 {
			return false
		} else if !r.Revoked && now.Sub(r.heard) >= 2*r.Period {
			silent++
		}
	}
	return silent >= crowd
}
