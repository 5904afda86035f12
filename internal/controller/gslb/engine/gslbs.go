package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

// gslbState is what this site knows of a Gslb without asking its peers.
type gslbState struct {
	gslb source.Gslb
	// observed is empty for a Gslb that is being deleted, or has been migrated.
	observed *source.Observation
	// exposed has this site's addresses for it.
	exposed lookup
	geo     geoState
	// offers has what this site offers for each valid host.
	offers map[string]strategy.Site
	// recorded has the answers in its status, by host.
	recorded map[string]*k8gbv1.Answer
}

// isValidHost reports whether a name may be a Gslb's host. The names that sites use between them may not.
func isValidHost(name string) bool {
	if !source.IsName(name) || peers.IsChallenge(name) {
		return false
	}
	_, isTargetName := peers.HostOf(name)
	return !isTargetName && !slices.Contains(strings.Split(name, "."), dnsserver.ExchangeLabel)
}

func (e *Engine) readGslb(ctx context.Context, p *pass, key source.Key) {
	r := e.newReadSet(ctx, key)
	var state *gslbState
	if object := source.One[client.Object](e.objects, key); object != nil {
		var err error
		state, err = r.observeGslb(source.GslbOf(object))
		if err != nil {
			// It refers to a kind that is still being read, and stays as it was until then.
			e.loading.Insert(key)
			r.addObjectReads()
			return
		}
	}
	r.commit()
	e.loading.Delete(key)
	e.replaceGslb(p, key, state)
}

// replaceGslb moves a Gslb's claims to its present hosts. The state is nil if the Gslb is gone.
func (e *Engine) replaceGslb(p *pass, key source.Key, state *gslbState) {
	p.staleResults.Insert(key)
	if before := e.gslbs[key]; before != nil {
		for host := range before.offers {
			delete(e.names[host].claims, key)
			p.names.Insert(host)
		}
	}
	if state == nil {
		delete(e.gslbs, key)
		return
	}
	e.gslbs[key] = state
	for host := range state.offers {
		e.ensureName(host).claims[key] = state
		p.names.Insert(host)
	}
}

// observeGslb fails only with source.ErrLoading.
func (r *readSet) observeGslb(g source.Gslb) (*gslbState, error) {
	// The writer has to hear of changes to the objects that it makes for the Gslb.
	r.dependOn(g.Key.WithKind(source.DNSEndpoint))
	if g.IsMigrating() {
		r.dependOn(g.Key.WithKind(source.CurrentGslb))
	}
	if !g.IsActive() {
		return &gslbState{gslb: g, observed: &source.Observation{}}, nil
	}

	observed, err := source.Observe(r, g, r.engine.config.ExposedIPs)
	if err != nil {
		return nil, err
	}
	state := &gslbState{gslb: g, observed: observed, exposed: r.resolveExposed(g, observed.Exposed)}
	if observed.Policy.Strategy == k8gbv1.GeoIP {
		state.geo = r.geoFile()
	}
	state.setOffers(r.engine.tag, r.checkOffer)
	return state, nil
}

// resolveExposed uses the addresses in the status while host names are still being looked up, or if none resolves.
func (r *readSet) resolveExposed(g source.Gslb, texts []string) lookup {
	exposed, isComplete := r.resolve(texts)
	if !isComplete && (len(exposed.addresses) == 0 || !exposed.done) {
		exposed.addresses, _ = source.ParseAddresses(g.Status.LoadBalancer.ExposedIPs)
	}
	return exposed
}

// offerCheck corrects an offer that rests on the health of Services alone. Recorded is what the status last said of this site.
type offerCheck func(state *gslbState, host string, offer, recorded strategy.Site) strategy.Site

func (s *gslbState) setOffers(tag string, check offerCheck) {
	s.recorded = map[string]*k8gbv1.Answer{}
	for i, answer := range s.gslb.Status.Answers {
		s.recorded[answer.Host] = &s.gslb.Status.Answers[i]
	}
	s.offers = map[string]strategy.Site{}
	for _, host := range s.observed.Hosts {
		if !isValidHost(host.Host) {
			continue
		}
		offer := strategy.Site{Tag: tag, Health: host.Health, Message: host.Message, Addresses: s.exposed.addresses}
		recorded, _ := findSite(recordedSites(s.recorded[host.Host]), tag)
		s.offers[host.Host] = check(s, host.Host, offer, recorded.Site)
	}
}

// checkOffer is the offerCheck of a running engine: a healthy site needs an address that passes the probe.
func (r *readSet) checkOffer(state *gslbState, host string, offer, recorded strategy.Site) strategy.Site {
	// The probes run also while the Services are unhealthy, so that their results are known when those recover.
	passing := offer.Addresses
	firstFailure := ""
	if spec := state.observed.Probe; spec != nil {
		passing = nil
		for _, address := range offer.Addresses {
			failure := r.probeFailure(spec.Of(host, address), recorded.Health == k8gbv1.ProbeFailed)
			firstFailure = cmp.Or(firstFailure, failure)
			if failure == "" {
				passing = append(passing, address)
			}
		}
	}
	if offer.Health != k8gbv1.Healthy {
		return offer
	}
	switch {
	case len(offer.Addresses) == 0 && !state.exposed.done:
		offer.Health = k8gbv1.Unknown
		offer.Message = "its addresses are being looked up"
	case len(offer.Addresses) == 0:
		offer.Health = k8gbv1.NoAddress
		offer.Message = cmp.Or(state.observed.AddressError, state.exposed.failure)
	case len(passing) == 0:
		offer.Health = k8gbv1.ProbeFailed
		offer.Message = "the probe fails: " + firstFailure
	default:
		offer.Addresses = passing
	}
	return offer
}
