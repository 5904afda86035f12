package peers

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/tsig"
	"berth.dev/berth/test/harness"
	"berth.dev/berth/test/property"
)

const zone = "z.test"

func healthyAt(last byte) *Offer {
	return &Offer{Health: k8gbv1.Healthy, Addresses: []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, last})}}
}

func host(i int) string { return fmt.Sprintf("h%d.%s", i, zone) }

func offersOf(count int, offer *Offer) map[string]*Offer {
	offers := map[string]*Offer{}
	for i := range count {
		offers[KeyOf(host(i))] = offer
	}
	return offers
}

func keyOf(t *testing.T, secret string) *tsig.Key {
	key, err := tsig.Parse("sites:" + secret)
	harness.Must(t, err)
	return key
}

// site starts a berth's server with the tag us. Its one target name is that of host 0.
func site(t *testing.T, key *tsig.Key) (*Publisher, *dnsserver.Server) {
	publisher := NewPublisher("us")
	server, err := dnsserver.Listen("127.0.0.1:0", dnsserver.Config{Key: key, Exchange: publisher.Exchange})
	harness.Must(t, err)
	t.Cleanup(server.Close)
	name, err := dnsserver.Pack(TargetNames(host(0))[0], dnsserver.Records{Groups: []dnsserver.Group{{Addresses: healthyAt(1).Addresses}}})
	harness.Must(t, err)
	index, err := dnsserver.NewIndex([]dnsserver.Zone{{Name: zone}}, slices.Values([]*dnsserver.Name{name}), 1)
	harness.Must(t, err)
	server.Publish(index)
	return publisher, server
}

// relay passes datagrams on unless drop says otherwise, and has no TCP.
func relay(t *testing.T, server string, drop func(query *dns.Msg) bool) string {
	return serveUDP(t, func(w dns.ResponseWriter, query *dns.Msg) {
		if drop(query) {
			return
		}
		if response, err := dns.Exchange(query, server); err == nil {
			response.Compress = true
			_ = w.WriteMsg(response)
		}
	})
}

func serveUDP(t *testing.T, handler dns.HandlerFunc) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	harness.Must(t, err)
	go func() { _ = dns.ActivateAndServe(nil, conn, handler) }()
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func startPolling(t *testing.T, config Config) *Peer {
	config.Zone = zone
	if config.Tag == "" {
		config.Tag = "us"
	}
	if config.Changed == nil {
		config.Changed = func([]string) {}
	}
	return StartPolling(t.Context(), config)
}

func await(t *testing.T, p *Peer, name, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		offer, message := p.Offer(name)
		if got := fmt.Sprint(offer.Health, " ", offer.Addresses, " ", message); !strings.HasPrefix(got, want) {
			return fmt.Errorf("%s is %s, want %s", name, got, want)
		}
		return nil
	})
}

func TestBerthsPollManyHostsWithOneQuery(t *testing.T) {
	t.Parallel()
	const hosts = 5000
	key := keyOf(t, "c2VjcmV0")
	publisher, server := site(t, key)
	publisher.Publish(zone, offersOf(hosts, healthyAt(1)))
	var mu sync.Mutex
	var last []string
	changed := func(keys []string) {
		mu.Lock()
		defer mu.Unlock()
		last = keys
	}
	p := startPolling(t, Config{Key: key, Servers: []string{server.Addr().String()}, Changed: changed})
	for i := range hosts {
		p.Track(host(i))
	}
	await(t, p, host(hosts-1), "Healthy [192.0.2.1]")
	await(t, p, host(hosts), "NotFound []")

	publisher.Publish(zone, map[string]*Offer{KeyOf(host(7)): {Health: k8gbv1.Unhealthy}, KeyOf(host(8)): healthyAt(1)})
	await(t, p, host(7), "Unhealthy")
	mu.Lock()
	if !slices.Equal(last, []string{KeyOf(host(7))}) {
		t.Errorf("one change was told as %d", len(last))
	}
	mu.Unlock()

	publisher.Publish(zone, offersOf(hosts/2, nil))
	await(t, p, host(0), "NotFound")
	await(t, p, host(hosts/2), "Healthy")
	if counts := server.Responses(); counts["NXDOMAIN"] > 0 {
		t.Errorf("hosts were asked for one by one: %v", counts)
	}
	server.Close()
	await(t, p, host(hosts/2), "Unreachable [192.0.2.1] it does not answer")
}

func TestLostPacketsFailNobodyOver(t *testing.T) {
	t.Parallel()
	publisher, server := site(t, nil)
	publisher.Publish(zone, offersOf(1, healthyAt(1)))
	var polls, changes atomic.Int32
	// Five in a row are lost, time after time.
	lossy := relay(t, server.Addr().String(), func(*dns.Msg) bool { return polls.Add(1)%7 > 1 })
	p := startPolling(t, Config{Servers: []string{lossy}, Changed: func([]string) { changes.Add(1) }})
	await(t, p, host(0), "Healthy")
	harness.Eventually(t, func() error { return harness.Equal("three rounds of losses are over", polls.Load() >= 22, true) })
	if changes.Load() != 1 {
		t.Errorf("the peer changed %d times", changes.Load())
	}
}

func TestAnyAddressOfASiteWillDo(t *testing.T) {
	t.Parallel()
	publisher, server := site(t, nil)
	publisher.Publish(zone, offersOf(1, healthyAt(1)))
	var dead [2]atomic.Bool
	var servers []string
	for i := range dead {
		servers = append(servers, relay(t, server.Addr().String(), func(*dns.Msg) bool { return dead[i].Load() }))
	}
	dead[1].Store(true)
	var wholesale atomic.Int32
	p := startPolling(t, Config{Servers: servers, Changed: func(keys []string) {
		if keys == nil {
			wholesale.Add(1)
		}
	}})
	await(t, p, host(0), "Healthy [192.0.2.1]")
	dead[0].Store(true)
	dead[1].Store(false)
	publisher.Publish(zone, offersOf(1, healthyAt(2)))
	await(t, p, host(0), "Healthy [192.0.2.2]")
	if wholesale.Load() != 1 {
		t.Error("the site counted as unreachable on the way")
	}
}

func TestWithoutTCPHostsAreAskedOneByOne(t *testing.T) {
	t.Parallel()
	publisher, server := site(t, nil)
	publisher.Publish(zone, offersOf(100, healthyAt(1)))
	p := startPolling(t, Config{Servers: []string{relay(t, server.Addr().String(), func(*dns.Msg) bool { return false })}})
	p.Track(host(0))
	await(t, p, host(0), "Healthy [192.0.2.1]")
}

func TestPeersThatAreNotTrusted(t *testing.T) {
	t.Parallel()
	key := keyOf(t, "c2VjcmV0")
	_, keyless := site(t, nil)
	_, otherKey := site(t, keyOf(t, "b3RoZXI="))
	unsigned := serveUDP(t, func(w dns.ResponseWriter, query *dns.Msg) {
		_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
	})
	polled := map[string]*Peer{}
	for want, config := range map[string]Config{
		"it refuses the TSIG key sites (BADKEY)": {Key: key, Servers: []string{keyless.Addr().String()}},
		"it refuses the TSIG key sites (BADSIG)": {Key: key, Servers: []string{otherKey.Addr().String()}},
		"its answer is not signed":               {Key: key, Servers: []string{unsigned}},
		`its address leads to the site "us"`:     {Tag: "za", Servers: []string{keyless.Addr().String()}},
		"its name server has no address":         {},
	} {
		polled[want] = startPolling(t, config)
	}
	for want, p := range polled {
		await(t, p, host(0), "Unreachable [] "+want)
	}
}

func TestK8gbIsPolledAtALimitedRate(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 63) + "." + zone
	var mu sync.Mutex
	var asked []time.Time
	targets := map[string]string{
		"localtargets-" + host(0) + ".": "192.0.2.1",
		"localtargets." + host(1) + ".": "192.0.2.2",
		"localtargets." + long + ".":    "192.0.2.3",
		"localtargets." + zone + ".":    "192.0.2.4",
	}
	k8gb := serveUDP(t, func(w dns.ResponseWriter, query *dns.Msg) {
		mu.Lock()
		defer mu.Unlock()
		name, response := query.Question[0].Name, new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		if !strings.HasSuffix(name, "."+zone+".") {
			response.Rcode = dns.RcodeRefused
		}
		asked = append(asked, time.Now())
		if targets[name] != "" {
			record, _ := dns.NewRR(name + " A " + targets[name])
			response.Rcode, response.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = w.WriteMsg(response)
	})
	start := time.Now()
	p := startPolling(t, Config{Servers: []string{k8gb}})
	for i := range 60 {
		p.Track(host(i))
	}
	p.Track(long)
	p.Track(zone)
	await(t, p, zone, "Healthy [192.0.2.4]")
	await(t, p, host(0), "Healthy [192.0.2.1]")
	await(t, p, host(1), "Healthy [192.0.2.2]")
	await(t, p, long, "Healthy [192.0.2.3]")
	await(t, p, host(2), "NoAddress []")
	mu.Lock()
	// A slow machine can only lower the rate.
	if rate := float64(len(asked)) / time.Since(start).Seconds(); rate > 60 {
		t.Errorf("k8gb got %.0f queries a second", rate)
	}
	clear(targets)
	mu.Unlock()
	await(t, p, host(0), "NoAddress [192.0.2.1]")
}

func TestUpdatesLeadToThePublishersState(t *testing.T) {
	property.Check(t, 200, func(t *rapid.T) {
		publisher, truth := NewPublisher("us"), map[string]*Offer{}
		p := &poller{Peer: &Peer{offers: map[string]*Offer{}, changed: func([]string) {}}}
		offer := rapid.SampledFrom([]*Offer{nil, healthyAt(1), healthyAt(2), {Texts: []string{`"\`}}})
		for range rapid.IntRange(1, 30).Draw(t, "revisions") {
			changes := rapid.MapOfN(rapid.StringMatching(`[a-h]{1,2}`), offer, 0, 50).Draw(t, "changes")
			publisher.Publish(zone, changes)
			maps.Copy(truth, changes)
			maps.DeleteFunc(truth, func(_ string, offer *Offer) bool { return offer == nil })
			if rapid.Bool().Draw(t, "missed") {
				continue
			}
			parts := publisher.Exchange(zone, p.digest+"-nonce", 1000, false)
			if parts == nil {
				parts = publisher.Exchange(zone, p.digest+"-nonce", 0, true)
			}
			u, err := readUpdate(parts[0], nil)
			p.apply("", p.digest, &u)
			if err != nil || !reflect.DeepEqual(p.offers, truth) {
				t.Fatalf("%v: the peer has %v, want %v", err, p.offers, truth)
			}
		}
		replica := NewPublisher("us")
		replica.Publish(zone, truth)
		if replica.offersIn(zone).digest != publisher.offersIn(zone).digest {
			t.Fatal("a replica with the same offers has another digest")
		}
	})
}

func TestALateAnswerUndoesNoLaterOne(t *testing.T) {
	p := &poller{Peer: &Peer{offers: map[string]*Offer{}, changed: func([]string) {}}}
	p.apply("", "", &update{Digest: "later", Whole: true, Offers: offersOf(1, &Offer{Health: k8gbv1.Drained})})
	p.apply("", "", &update{Digest: "earlier", Whole: true, Offers: offersOf(1, healthyAt(1))})
	if offer, _ := p.Offer(host(0)); offer.Health != k8gbv1.Drained {
		t.Errorf("got %+v", offer)
	}
}

func FuzzReadUpdate(f *testing.F) {
	f.Add(update{Tag: "us", Digest: digest{}.String(), Offers: offersOf(2, healthyAt(1))}.parts()[0], "berth1 2/2 e30")
	f.Fuzz(func(t *testing.T, first, further string) {
		u, err := readUpdate(first, func() (string, error) { return further, nil })
		if err != nil {
			return
		}
		if again, err := readUpdate(u.parts()[0], nil); len(u.parts()) == 1 && (err != nil || !slices.Equal(again.parts(), u.parts())) {
			t.Fatalf("%+v was read back as %+v, %v", u, again, err)
		}
	})
}
