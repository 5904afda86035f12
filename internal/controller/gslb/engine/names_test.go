package engine

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/test/harness"
)

func TestTheFirstAnswerAfterK8gbsBeforeThePeerIsAsked(t *testing.T) {
	const host, here, there = "web.z.test", "192.0.2.1", "192.0.2.2"
	failOverFrom := func(tag string) strategy.Policy {
		return strategy.Policy{Strategy: k8gbv1.Failover, Ranking: []string{tag}}
	}
	for what, c := range map[string]struct {
		policy      strategy.Policy
		local       k8gbv1.Health
		k8gbsAnswer []string
		want        string
	}{
		"round robin":                {strategy.Policy{Strategy: k8gbv1.RoundRobin}, k8gbv1.Healthy, []string{here, there}, "[192.0.2.1 192.0.2.2]"},
		"the peer is primary":        {failOverFrom("us"), k8gbv1.Healthy, []string{there}, "[192.0.2.2]"},
		"this site is primary":       {failOverFrom("eu"), k8gbv1.Healthy, []string{here}, "[192.0.2.1]"},
		"this site has failed since": {failOverFrom("eu"), k8gbv1.Unhealthy, []string{here}, "SERVFAIL"},
	} {
		synctest.Test(t, func(t *testing.T) {
			// The peer's polls end a moment after the test's context does.
			t.Cleanup(func() { time.Sleep(time.Second) })
			// A peer with no address is never heard from.
			us := &peer{Peer: peers.StartPolling(t.Context(), peers.Config{Tag: "us", Zone: "z.test", Changed: func([]string) {}})}
			n := &name{text: host, zone: &zone{peers: map[string]*peer{"us": us}}, holders: []*gslb{{
				Gslb:        source.Gslb{Status: &k8gbv1.Serving{HealthyRecords: map[string][]string{host: c.k8gbsAnswer}}},
				Observation: &source.Observation{Settings: source.Settings{Policy: c.policy}},
				offers:      map[string]strategy.Site{host: {Tag: "eu", Health: c.local, Addresses: []netip.Addr{netip.MustParseAddr(here)}}},
			}}}
			(&Engine{tag: "eu", inbox: newInbox()}).steer(n)
			got := fmt.Sprint(n.decision.Addresses())
			if n.decision.Pending {
				got = "SERVFAIL"
			}
			harness.Must(t, harness.Equal(what, got, c.want))
		})
	}
}
