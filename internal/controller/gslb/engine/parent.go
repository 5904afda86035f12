package engine

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/source"
)

// parentState is what the parent zone said last, and why it cannot be read now.
type parentState struct {
	delegation delegation.Delegation
	failure    string
	// done is false until the parent has been tried once.
	done bool
}

func (e *Engine) checkParent(ctx context.Context, zone delegation.Zone, before parentState) checkResult[parentState] {
	var peerNameServers []string
	for _, tag := range e.config.PeerTags {
		if zone.Check(tag) == nil {
			peerNameServers = append(peerNameServers, zone.NameServer(tag))
		}
	}
	found, err := e.config.Edge.Read(ctx, zone, peerNameServers)
	if err != nil {
		return checkResult[parentState]{
			state:   parentState{delegation: before.delegation, failure: err.Error(), done: true},
			changed: before.failure != err.Error(),
			pause:   retryPeriod,
		}
	}
	state := parentState{delegation: found, done: true}
	return checkResult[parentState]{state: state, changed: !reflect.DeepEqual(state, before), pause: e.config.ParentPeriod}
}

// readParent adds what the parent says of a zone to its result.
func (r *readSet) readParent(result *ZoneResult) {
	if len(r.engine.config.Edge) == 0 {
		return
	}
	r.zones = append(r.zones, result.Zone)
	state := r.engine.parents.get(r, result.Zone, func() parentState {
		return parentState{delegation: recordedDelegation(result.Object)}
	})
	result.Delegation = state.delegation
	result.ParentError = state.failure
	if state.done {
		return
	}
	result.Initializing = true
	if len(state.delegation.Addresses) == 0 {
		// The peers are unknown, so any answer might be wrong.
		r.engine.loading.Insert(zonesKey)
	}
}

// recordedDelegation reads the delegation back from the status, so that a restart finds its peers while the parent is unreachable.
func recordedDelegation(object *k8gbv1.ZoneDelegation) delegation.Delegation {
	addresses := map[string][]netip.Addr{}
	for _, server := range object.Status.DNSServers {
		if address, err := netip.ParseAddr(server.Address); err == nil && source.IsName(server.Name) {
			addresses[server.Name] = append(addresses[server.Name], address)
		}
	}
	return delegation.Delegation{NameServers: slices.Sorted(maps.Keys(addresses)), Addresses: addresses}
}
