package strategy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/property"
)

var healthByMark = map[byte]k8gbv1.Health{'-': k8gbv1.Unhealthy, '?': k8gbv1.Unknown, '>': k8gbv1.Leaving, '!': k8gbv1.Drained}

// sitesOf takes tags, each healthy unless it ends in one of the marks.
func sitesOf(text string) (sites []Site) {
	for i, word := range strings.Fields(text) {
		site := Site{Tag: word, Health: k8gbv1.Healthy, Addresses: []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})}}
		if health, isMarked := healthByMark[word[len(word)-1]]; isMarked {
			site.Tag = word[:len(word)-1]
			site.Health = health
		}
		sites = append(sites, site)
	}
	return sites
}

func answered(d Decision) string {
	var tags []string
	for _, v := range d.Sites {
		if v.Answered && v.Weight > 0 {
			tags = append(tags, fmt.Sprint(v.Tag, "=", v.Weight))
		} else if v.Answered {
			tags = append(tags, v.Tag)
		}
	}
	if d.Pending {
		tags = append(tags, "pending")
	}
	return strings.Join(tags, " ")
}

func TestDecide(t *testing.T) {
	roundRobin := Policy{Strategy: k8gbv1.RoundRobin}
	weighted := Policy{Strategy: k8gbv1.RoundRobin, Weights: map[string]int32{"us-east-1": 3, "eu": 1, "za": 0}}
	failover := Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu"}}
	ranked := Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu", "za", "us"}}
	open := Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu"}, FailOpen: true}
	for _, c := range []struct {
		policy      Policy
		sites, want string
	}{
		{roundRobin, "eu us- za", "eu za"},
		{roundRobin, "eu- us-", ""},
		{roundRobin, "eu> us", "us"},
		{roundRobin, "eu> us-", "eu"},
		{failover, "eu> us", "us"},
		{weighted, "eu> za", "za"},
		{open, "eu- us> za-", "us"},
		{roundRobin, "eu us?", "eu"},
		{roundRobin, "eu- us?", "pending"},
		{Policy{Strategy: k8gbv1.GeoIP}, "eu us za-", "eu us"},
		{weighted, "eu us-east-1 za other", "eu=1 us-east-1=3"},
		{weighted, "eu us-east-1- za", "eu=1"},
		{weighted, "eu- za other", "za other"},
		{weighted, "eu? za", "pending"},
		{failover, "eu us za", "eu"},
		{failover, "eu- us za", "us za"},
		{failover, "us za", "us za"},
		{failover, "eu? us", "pending"},
		{failover, "eu us?", "eu"},
		{ranked, "eu- us za other", "za"},
		{ranked, "eu- us za- other", "us"},
		{ranked, "eu- us- za- other", "other"},
		{open, "eu- us-", "eu us"},
		{open, "eu- us", "us"},
		{open, "eu! us-", "us"},
		{weighted, "eu us-east-1?", "eu=1"},
		{Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu"}, FailbackDelay: time.Minute}, "eu us?", "pending"},
	} {
		if got := answered(Decide(c.policy, sitesOf(c.sites))); got != c.want {
			t.Errorf("%+v among %s answers %q, want %q", c.policy, c.sites, got, c.want)
		}
	}
}

func TestFailbackDelay(t *testing.T) {
	policy := Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu"}, FailbackDelay: time.Minute}
	var before []SiteDecision
	for _, step := range []struct {
		second            int64
		sites, want, held string
	}{
		{0, "eu- us", "us", ""},
		{1, "eu us", "eu", ""},
		{10, "eu- us", "us", "eu"},
		{20, "eu us", "us", "eu"},
		{50, "eu- us", "us", "eu"},
		{60, "eu us", "us", "eu"},
		{119, "eu us", "us", "eu"},
		{120, "eu us", "eu", ""},
		// A held site is better than none, and then has nothing to wait for.
		{130, "eu- us", "us", "eu"},
		{140, "eu us", "us", "eu"},
		{150, "eu us-", "eu", ""},
		{160, "eu us", "eu", ""},
		// After an outage of both, no traffic is anywhere to stay.
		{170, "eu- us-", "", ""},
		{180, "eu us", "eu", ""},
	} {
		sites := sitesOf(step.sites)
		ApplyFailbackDelay(policy, sites, before, time.Unix(step.second, 0))
		decision := Decide(policy, sites)
		before = decision.Sites
		got := answered(decision)
		held := strings.Join(HeldSites(policy, "us", before), " ")
		if got != step.want || held != step.held {
			t.Fatalf("at %d s the answer is %q and %q is held, want %q and %q", step.second, got, held, step.want, step.held)
		}
	}
}

func TestAShorterFailbackDelayAppliesToASiteThatIsHeld(t *testing.T) {
	policy := Policy{Strategy: k8gbv1.Failover, Ranking: []string{"eu"}, FailbackDelay: time.Minute}
	previous := []SiteDecision{
		{Site: Site{Tag: "eu", Health: k8gbv1.Healthy, WasHealthy: true, HeldUntil: time.Unix(3600, 0)}},
		{Site: Site{Tag: "us", Health: k8gbv1.Healthy, WasHealthy: true}, Answered: true},
	}
	next := ApplyFailbackDelay(policy, sitesOf("eu us"), previous, time.Unix(10, 1))
	if want := time.Unix(71, 0); !next.Equal(want) {
		t.Errorf("the hold ends at %s, want %s", next, want)
	}
}

func TestOnlyHealthySitesAnswerAndOneAlwaysDoes(t *testing.T) {
	tags := []string{"a", "b", "c", "d"}
	property.Check(t, 2000, func(t *rapid.T) {
		policy := Policy{Strategy: rapid.SampledFrom([]k8gbv1.StrategyType{k8gbv1.RoundRobin, k8gbv1.Failover, k8gbv1.GeoIP}).Draw(t, "strategy")}
		policy.Ranking = rapid.SliceOfN(rapid.SampledFrom(tags), 1, 3).Draw(t, "ranking")
		policy.Weights = rapid.MapOf(rapid.SampledFrom(tags), rapid.Int32Range(0, 2)).Draw(t, "weights")
		var sites []Site
		for _, tag := range tags {
			site := sitesOf(tag + rapid.SampledFrom([]string{"", "-"}).Draw(t, "health"))[0]
			site.HeldBy = rapid.SampledFrom([]string{"", "x"}).Draw(t, "held")
			sites = append(sites, site)
		}
		d := Decide(policy, sites)
		if slices.ContainsFunc(d.Sites, func(v SiteDecision) bool { return v.Answered && !v.isHealthy() }) ||
			slices.ContainsFunc(sites, Site.isHealthy) != (len(d.Addresses()) > 0) {
			t.Fatalf("%+v", d)
		}
	})
}
