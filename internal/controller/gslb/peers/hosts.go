package peers

import (
	"container/list"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsclient"
)

// k8gb's server answers a few hundred queries a second, and every replica of every site polls it.
const (
	queryGap   = time.Second / 50
	hostPeriod = time.Second
	// A host's addresses are dropped after this many failures in a row, while the site answers for others.
	maxHostFailures = 8
)

// hostQueue holds the wanted hosts in the order in which they are due.
type hostQueue struct {
	byName map[string]*list.Element
	order  list.List
}

type hostPoll struct {
	host  string
	names []string
	// next is the index of the name to ask. If one has no address, the next is due at once.
	next     int
	due      time.Time
	asking   bool
	failures int
}

func (q *hostQueue) add(host, zone string) {
	if q.byName == nil {
		q.byName = map[string]*list.Element{}
	}
	if q.byName[host] == nil {
		// For the apex, k8gb's form is outside the zone.
		names := slices.DeleteFunc(TargetNames(host), func(name string) bool { return !strings.HasSuffix(name, "."+zone) })
		q.byName[host] = q.order.PushFront(&hostPoll{host: host, names: names})
	}
}

func (q *hostQueue) remove(host string) {
	if entry := q.byName[host]; entry != nil {
		q.order.Remove(entry)
		delete(q.byName, host)
	}
}

func (q *hostQueue) takeDue() *hostPoll {
	entry := q.order.Front()
	if entry == nil || time.Now().Before(entry.Value.(*hostPoll).due) {
		return nil
	}
	q.order.MoveToBack(entry)
	poll := entry.Value.(*hostPoll)
	poll.due = time.Now().Add(hostPeriod)
	if poll.asking {
		return nil
	}
	poll.asking = true
	return poll
}

func (p *Peer) pollHosts(ctx context.Context) {
	for ctx.Err() == nil {
		pause := tick / 2
		p.mu.Lock()
		if p.byHost && p.failure == "" {
			if poll := p.hosts.takeDue(); poll != nil {
				pause = queryGap
				go p.pollHost(ctx, p.server, poll)
			}
		}
		p.mu.Unlock()
		time.Sleep(pause)
	}
}

func (p *Peer) pollHost(ctx context.Context, server string, poll *hostPoll) {
	var addresses []netip.Addr
	var err error
	if len(poll.names) > 0 {
		addresses, err = p.askTargets(ctx, server, poll.names[poll.next])
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.hosts.byName[poll.host]
	poll.asking = false
	if !p.byHost || entry == nil {
		return
	}
	if err == nil && len(addresses) == 0 && poll.next+1 < len(poll.names) {
		poll.next++
		poll.due = time.Time{}
		p.hosts.order.MoveToFront(entry)
		return
	}
	poll.next = 0
	poll.failures++
	if err == nil {
		poll.failures = 0
	} else if poll.failures < maxHostFailures {
		return
	}
	p.setHostOffer(poll.host, addresses)
}

// setHostOffer needs the lock. With no addresses, the offer keeps the last known ones.
func (p *Peer) setHostOffer(host string, addresses []netip.Addr) {
	key := KeyOf(host)
	offer := &Offer{Health: k8gbv1.Healthy, Addresses: addresses}
	before := p.offers[key]
	if len(addresses) == 0 {
		offer.Health = k8gbv1.NoAddress
		if before != nil {
			offer.Addresses = before.Addresses
		}
	}
	if before == nil || before.Health != offer.Health || !slices.Equal(before.Addresses, offer.Addresses) || before.HeldSites != nil {
		p.offers[key] = offer
		p.changed([]string{key})
	}
}

// askTargets asks for IPv4 addresses alone, which is all that k8gb has.
func (p *Peer) askTargets(ctx context.Context, server, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout-tick)
	defer cancel()
	response, err := dnsclient.Query(ctx, server, p.key.Load(), dnsclient.Question(name, dns.TypeA))
	if err != nil {
		return nil, err
	}
	addresses := dnsclient.Addresses(response.Answer, name)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), dnsclient.ResponseError(response)
}
