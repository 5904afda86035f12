package engine

import (
	"maps"
	"slices"

	"berth.dev/berth/internal/controller/gslb/source"
)

// Subscribe sets the one function that is told of each Gslb and ZoneDelegation with a new result, starting with all
// that there are. It is also told of each Ingress that may ask for a Gslb. It must not block.
func (e *Engine) Subscribe(subscriber func(source.Key)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.subscriber = subscriber
	e.notifyOfZonesLocked()
	for key := range e.results {
		e.notifyLocked(key)
	}
}

// Result returns nil if there is no such Gslb.
func (e *Engine) Result(key source.Key) *Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.results[key]
}

// Results returns those of all Gslbs.
func (e *Engine) Results() []*Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.results))
}

// Zones returns the results of all ZoneDelegations, by their names. The map is never edited.
func (e *Engine) Zones() map[string]*ZoneResult {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.zoneResults
}

func (e *Engine) publishResults(p *pass) {
	results := make(map[source.Key]*Result, len(p.staleResults))
	for key := range p.staleResults {
		if state := e.gslbs[key]; state != nil {
			results[key] = e.resultOf(state)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for key := range p.staleResults {
		if result := results[key]; result != nil {
			e.results[key] = result
		} else {
			delete(e.results, key)
		}
		e.notifyLocked(key)
	}
}

func (e *Engine) publishZoneResults(results map[string]*ZoneResult) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.zoneResults = results
	e.notifyOfZonesLocked()
}

func (e *Engine) notifyOfZonesLocked() {
	for name := range e.zoneResults {
		e.notifyLocked(source.Key{Kind: source.ZoneDelegation, Name: name})
	}
}

func (e *Engine) notifyLocked(key source.Key) {
	if e.subscriber != nil {
		e.subscriber(key)
	}
}
