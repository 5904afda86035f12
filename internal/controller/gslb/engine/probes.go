package engine

import (
	"context"
	"fmt"
	"time"

	"berth.dev/berth/internal/controller/gslb/probe"
)

const (
	probePeriod = time.Second
	// A target goes up or down after probeThreshold results in a row that say so, which are probeRecheckPeriod apart.
	probeThreshold     = 3
	probeRecheckPeriod = 200 * time.Millisecond
)

type probeState struct {
	// failure is empty while the target counts as up.
	failure string
	// streak counts the results in a row that disagree with failure.
	streak int
}

func checkProbe(ctx context.Context, target probe.Target, before probeState) checkResult[probeState] {
	failure := ""
	if err := target.Check(ctx); err != nil {
		failure = err.Error()
	}
	return before.next(failure)
}

// next takes the failure of one attempt, which is empty if that passed.
func (s probeState) next(failure string) checkResult[probeState] {
	disagrees := (failure == "") != (s.failure == "")
	if disagrees && s.streak+1 < probeThreshold {
		return checkResult[probeState]{state: probeState{failure: s.failure, streak: s.streak + 1}, pause: probeRecheckPeriod}
	}
	return checkResult[probeState]{state: probeState{failure: failure}, changed: failure != s.failure, pause: probePeriod}
}

// probeFailure returns why a target fails its probe, or nothing. One that has not been probed yet counts as it did before berth started.
func (r *readSet) probeFailure(target probe.Target, failedBefore bool) string {
	if !probe.Allows(target.Address, r.engine.server.Addr().Addr()) {
		return fmt.Sprintf("%s is not an address that berth probes", target.Address)
	}
	r.probeTargets = append(r.probeTargets, target)
	state := r.engine.probes.get(r, target, func() probeState {
		if failedBefore {
			return probeState{failure: "it failed before berth started"}
		}
		return probeState{}
	})
	return state.failure
}
