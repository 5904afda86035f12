package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsclient"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
)

// Silence is counted in ticks and not in time, so that a pause of this process fails nobody over.
const (
	tick = 200 * time.Millisecond
	// A site counts as unreachable after this many polls in a row go unanswered. At 5% loss each way, chance does that once in 10^10.
	failureThreshold = 10
	// After this many, every address of the site is tried.
	tryAllAfter = 3
	// A site that is asked host by host gets a poll only when it has been quiet for this many ticks.
	byHostQuietTicks = 4

	pollTimeout  = time.Second
	fetchTimeout = 5 * time.Second
	// fetchBackoff is how long TCP is left alone after it has failed.
	fetchBackoff = 10 * time.Second
)

// poller is the state of the polls for _berth. The peer's lock guards it.
type poller struct {
	*Peer

	// idle is kept so that a load balancer sends each poll to the same replica.
	idle      *dnsclient.Conn
	lastError error
	fetching  bool
	nextFetch time.Time
}

func (p *Peer) poll(ctx context.Context) {
	state := &poller{Peer: p}
	every(ctx, tick, func() { state.tick(ctx) })
	p.mu.Lock()
	defer p.mu.Unlock()
	if state.idle != nil {
		state.idle.Close()
	}
}

func (p *poller) tick(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	silent := p.missed
	p.missed++
	if p.byHost {
		silent -= byHostQuietTicks
	}
	if silent >= failureThreshold {
		p.markUnreachable()
	}
	if silent < 0 {
		return
	}
	servers := p.servers
	if silent < tryAllAfter && p.server != "" {
		servers = []string{p.server}
	}
	if p.idle != nil && !p.idle.HasKey(p.key.Load()) {
		p.idle.Close()
		p.idle = nil
	}
	for _, server := range servers {
		var conn *dnsclient.Conn
		if p.idle != nil && p.idle.Server == server {
			conn = p.idle
			p.idle = nil
		}
		go p.pollOnce(ctx, conn, server, p.digest)
	}
}

func (p *poller) markUnreachable() {
	failure := "it does not answer"
	switch {
	case len(p.servers) == 0:
		failure = "its name server has no address in the parent zone"
	case p.lastError != nil:
		failure = p.lastError.Error()
	}
	// The first cause stays, so that statuses do not follow each lost packet.
	if p.failure == "" || (p.lastError != nil && p.failure != failure) {
		p.synced = true
		p.failure = failure
		if p.byHost {
			// When it is back, each host has to be asked about before it counts.
			for key, offer := range p.offers {
				p.offers[key] = &Offer{Health: k8gbv1.NoAddress, Addresses: offer.Addresses}
			}
		}
		p.changed(nil)
	}
}

func (p *poller) question(known string) *dns.Msg {
	// The nonce keeps a forger from guessing the response.
	return dnsclient.Question(fmt.Sprintf("%s-%.16s.%s.%s", known, rand.Text(), dnsserver.ExchangeLabel, p.zone), dns.TypeTXT)
}

func (p *poller) pollOnce(ctx context.Context, conn *dnsclient.Conn, server, known string) {
	askCtx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var err error
	if conn == nil {
		conn, err = dnsclient.Dial(askCtx, "udp", server, p.key.Load())
		if err != nil {
			return
		}
	}
	response, err := conn.Exchange(askCtx, p.question(known))
	answered := response != nil
	var u *update
	if err == nil {
		u, err = p.read(askCtx, conn, response)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || p.idle != nil || ctx.Err() != nil {
		conn.Close()
	} else {
		p.idle = conn
	}
	switch {
	case err != nil && answered:
		p.lastError = err
	case err != nil:
		// Silence is counted by tick.
	case u != nil:
		p.apply(server, known, u)
	case response.Truncated && !p.fetching && time.Now().After(p.nextFetch):
		p.fetching = true
		p.missed = 0
		go p.fetch(ctx, server, known)
	case response.Truncated && !p.byHost:
		p.missed = 0
	default:
		p.askByHost(server)
	}
}

// read returns no update for a response that is cut short, or that comes from another server than berth.
func (p *poller) read(ctx context.Context, conn *dnsclient.Conn, response *dns.Msg) (*update, error) {
	if err := dnsclient.ResponseError(response); err != nil {
		return nil, err
	}
	if response.Truncated || !strings.HasPrefix(textOf(response), "berth1 ") {
		return nil, nil
	}
	u, err := readUpdate(textOf(response), func() (string, error) {
		next, err := conn.Next(ctx)
		if err != nil {
			return "", err
		}
		return textOf(next), nil
	})
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(u.Tag, p.tag) {
		return nil, fmt.Errorf("its address leads to the site %.63q", u.Tag)
	}
	return &u, nil
}

func textOf(response *dns.Msg) string {
	for _, record := range response.Answer {
		if text, ok := record.(*dns.TXT); ok {
			return strings.Join(text.Txt, "")
		}
	}
	return ""
}

// fetch gets an update that is too long for a datagram. Where TCP does not pass, the site is asked host by host.
func (p *poller) fetch(ctx context.Context, server, known string) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	u, err := p.overTCP(ctx, server, known)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetching = false
	if err == nil {
		p.apply(server, known, u)
	} else if p.missed < tryAllAfter || p.byHost {
		p.nextFetch = time.Now().Add(fetchBackoff)
		p.askByHost(server)
	}
}

func (p *poller) overTCP(ctx context.Context, server, known string) (*update, error) {
	conn, err := dnsclient.Dial(ctx, "tcp", server, p.key.Load())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := conn.Exchange(ctx, p.question(known))
	if err != nil {
		return nil, err
	}
	u, err := p.read(ctx, conn, response)
	if u == nil && err == nil {
		err = errors.New("it sent no update")
	}
	return u, err
}

// markReachable notes a sign of life, and reports whether the site was not up before.
func (p *poller) markReachable(server string) (revived bool) {
	revived = !p.synced || p.failure != ""
	p.server = server
	p.missed = 0
	p.synced = true
	p.failure = ""
	p.lastError = nil
	return revived
}

func (p *poller) apply(server, known string, u *update) {
	if known != p.digest {
		// Another answer came first, and this one may be older.
		return
	}
	revived := p.markReachable(server)
	all := revived || p.byHost
	keys := slices.Collect(maps.Keys(u.Offers))
	if u.Whole {
		keys = slices.AppendSeq(keys, maps.Keys(p.offers))
		p.offers = map[string]*Offer{}
	}
	for key, offer := range u.Offers {
		p.offers[key] = offer
		if offer == nil {
			delete(p.offers, key)
		}
	}
	p.digest = u.Digest
	p.byHost = false
	if all {
		p.changed(nil)
	} else if len(keys) > 0 {
		p.changed(keys)
	}
}

// askByHost keeps the hosts' offers, since a site that has turned from berth into k8gb most likely has the same.
func (p *poller) askByHost(server string) {
	if revived := p.markReachable(server); revived || !p.byHost {
		p.digest = ""
		p.byHost = true
		maps.DeleteFunc(p.offers, func(key string, _ *Offer) bool { return IsChallenge(key) })
		p.changed(nil)
	}
}
