package engine

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/geo"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/source"
)

const (
	retryPause = 2 * time.Second
	geoPeriod  = 2 * time.Second

	probePeriod = time.Second
	// A probe changes its mind after this many results in a row against it, which follow each other quickly.
	probeStreak  = 3
	probeRecheck = 200 * time.Millisecond
)

// lookup is what a host name resolves to. A failure leaves the addresses as they were.
type lookup struct {
	addresses []netip.Addr
	fault     string
	done      bool
}

func (e *Engine) resolve(ctx context.Context, name string, before lookup) (lookup, bool, time.Duration) {
	addresses, err := e.config.Edge.Resolve(ctx, name)
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("%s has no address", name)
	}
	if err != nil {
		return lookup{before.addresses, err.Error(), true}, before.fault != err.Error(), retryPause
	}
	return lookup{addresses, "", true}, before.fault != "" || !slices.Equal(addresses, before.addresses), e.config.LookupPeriod
}

// addressesOf resolves those of the texts that are host names. The result is not done while one has never been tried.
func (r *reading) addressesOf(texts []string) (all lookup, incomplete bool) {
	all.done = true
	for _, text := range texts {
		if addresses, err := source.ParseAddresses([]string{text}); err == nil {
			all.addresses = append(all.addresses, addresses...)
			continue
		}
		r.hosts = append(r.hosts, text)
		found := r.lookups.get(r, text, func() lookup { return lookup{} })
		all.addresses, all.done = append(all.addresses, found.addresses...), all.done && found.done
		incomplete = incomplete || len(found.addresses) == 0
		if found.fault != "" {
			all.fault = found.fault
		}
	}
	all.addresses = source.Sorted(all.addresses)
	return all, incomplete
}

type probeState struct {
	// fault is empty while the target counts as up.
	fault  string
	streak int
}

func checkProbe(ctx context.Context, target probe.Target, before probeState) (probeState, bool, time.Duration) {
	var state probeState
	if err := target.Check(ctx); err != nil {
		state.fault = err.Error()
	}
	if (state.fault == "") != (before.fault == "") && before.streak+1 < probeStreak {
		return probeState{before.fault, before.streak + 1}, false, probeRecheck
	}
	return state, state.fault != before.fault, probePeriod
}

// probed returns why an address fails its probe. One that has not been probed yet is taken as it was.
func (r *reading) probed(target probe.Target, failedBefore bool) (fault string) {
	if !probe.Allows(target.Address, r.server.Addr().Addr()) {
		return fmt.Sprintf("%s is not an address that berth probes", target.Address)
	}
	r.targets = append(r.targets, target)
	return r.probes.get(r, target, func() (state probeState) {
		if failedBefore {
			state.fault = "it failed before berth started"
		}
		return state
	}).fault
}

// parentState is what the parent zone said last.
type parentState struct {
	delegation.Delegation

	fault string
	done  bool
}

func (e *Engine) readParent(ctx context.Context, z delegation.Zone, before parentState) (parentState, bool, time.Duration) {
	var further []string
	for _, tag := range e.config.PeerTags {
		if z.Check(tag) == nil {
			further = append(further, z.NameServer(tag))
		}
	}
	delegation, err := e.config.Edge.Read(ctx, z, further)
	if err != nil {
		return parentState{before.Delegation, err.Error(), true}, before.fault != err.Error(), retryPause
	}
	state := parentState{delegation, "", true}
	return state, !reflect.DeepEqual(state, before), e.config.ParentPeriod
}

// geoState has the last reading of the file that succeeded, if any did.
type geoState struct {
	places *geo.Map
	fault  string
}

func (e *Engine) readGeoFile(_ context.Context, path string, before geoState) (geoState, bool, time.Duration) {
	places, err := geo.Open(path, e.config.GeoFields, before.places)
	state := geoState{places: places}
	if err != nil {
		state = geoState{before.places, err.Error()}
	}
	return state, state != before, geoPeriod
}

// geoFile reads the file at once the first time, so that no answer goes out without it.
func (r *reading) geoFile() geoState {
	r.files = append(r.files, r.config.GeoFile)
	return r.places.get(r, r.config.GeoFile, func() geoState {
		state, _, _ := r.readGeoFile(r.ctx, r.config.GeoFile, geoState{})
		return state
	})
}
