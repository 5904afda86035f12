package engine

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

func TestTheFirstAnswerAfterK8gbsBeforeThePeerIsAsked(t *testing.T) {
	const here, there = "192.0.2.1", "192.0.2.2"
	roundRobin := strategy.Policy{Strategy: k8gbv1.RoundRobin}
	failOverFrom := func(tag string) strategy.Policy {
		return strategy.Policy{Strategy: k8gbv1.Failover, Ranking: []string{tag}}
	}
	for name, test := range map[string]struct {
		policy     strategy.Policy
		local      k8gbv1.Health
		k8gbAnswer []string
		want       string
	}{
		"round robin":                {roundRobin, k8gbv1.Healthy, []string{here, there}, "[192.0.2.1 192.0.2.2]"},
		"the peer is primary":        {failOverFrom("us"), k8gbv1.Healthy, []string{there}, "[192.0.2.2]"},
		"this site is primary":       {failOverFrom("eu"), k8gbv1.Healthy, []string{here}, "[192.0.2.1]"},
		"this site has failed since": {failOverFrom("eu"), k8gbv1.Unhealthy, []string{here}, "SERVFAIL"},
	} {
		synctest.Test(t, func(t *testing.T) {
			// The peer's polls end a moment after the test's context does. The time is synctest's own.
			t.Cleanup(func() { time.Sleep(time.Second) })
			// A peer with no address is never heard from.
			us := peers.StartPolling(t.Context(), peers.Config{Tag: "us", Zone: "z.test", Changed: func([]string) {}})
			local := strategy.Site{Tag: "eu", Health: test.local, Addresses: []netip.Addr{netip.MustParseAddr(here)}}
			n := newNameState(host)
			n.zone = &zoneState{peers: map[string]*polledPeer{"us": {Peer: us}}}
			n.owners = []*gslbState{{
				gslb:     source.Gslb{Status: &k8gbv1.Serving{HealthyRecords: map[string][]string{host: test.k8gbAnswer}}},
				observed: &source.Observation{Settings: source.Settings{Policy: test.policy}},
				offers:   map[string]strategy.Site{host: local},
			}}
			e := &Engine{tag: "eu", clock: clock.RealClock{}, queue: newChangeQueue()}
			e.decideAnswer(n)
			got := fmt.Sprint(n.decision.Addresses())
			if n.decision.Pending {
				got = "SERVFAIL"
			}
			if got != test.want {
				t.Errorf("%s: got %s, want %s", name, got, test.want)
			}
		})
	}
}

func TestSitesThatAreSilent(t *testing.T) {
	start := time.Unix(1000, 0)
	wasHealthy := []strategy.SiteDecision{{
		Site: strategy.Site{Tag: "us", Health: k8gbv1.Healthy, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.2")}},
	}}
	for name, test := range map[string]struct {
		health   k8gbv1.Health
		previous []strategy.SiteDecision
		elapsed  time.Duration
		want     string
		waits    bool
	}{
		"a new peer is waited for":              {k8gbv1.Unknown, nil, peerTimeout - 1, "Unknown []", true},
		"so is a known one":                     {k8gbv1.Unknown, wasHealthy, 0, "Unknown []", true},
		"a new peer then counts as unreachable": {k8gbv1.Unknown, nil, peerTimeout, "Unreachable []", false},
		"a known one then stays as it was":      {k8gbv1.Unknown, wasHealthy, peerTimeout, "Healthy [192.0.2.2]", false},
		"an unreachable peer keeps its address": {k8gbv1.Unreachable, wasHealthy, 0, "Unreachable [192.0.2.2]", false},
		"a peer that answers is believed":       {k8gbv1.Unhealthy, wasHealthy, 0, "Unhealthy []", false},
	} {
		n := &nameState{ownedSince: start, previous: test.previous}
		sites := []strategy.Site{{Tag: "us", Health: test.health}}
		waitEnds := n.fillInSilentSites(strategy.Policy{}, sites, start.Add(test.elapsed))
		got := fmt.Sprintf("%s %v", sites[0].Health, sites[0].Addresses)
		if got != test.want || waitEnds.Equal(start.Add(peerTimeout)) != test.waits {
			t.Errorf("%s: got %s with a wait until %s, want %s", name, got, waitEnds, test.want)
		}
	}
}
