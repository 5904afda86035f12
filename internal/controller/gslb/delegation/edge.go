package delegation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/dnsclient"
)

const (
	queryTimeout = time.Second
	maxAliases   = 8
)

// Edge lists servers, each with a port, that answer for the parent zone: its own, or resolvers.
type Edge []string

// query tries each server twice, so that one lost packet is no failure.
func (e Edge) query(ctx context.Context, name string, recordType uint16, recurse bool) (response *dns.Msg, err error) {
	for _, server := range slices.Concat(e, e) {
		query := dnsclient.Question(name, recordType)
		query.RecursionDesired = recurse
		attempt, cancel := context.WithTimeout(ctx, queryTimeout)
		response, err = dnsclient.Query(attempt, server, nil, query)
		cancel()
		if err == nil {
			err = dnsclient.ResponseError(response)
		}
		if err == nil {
			return response, nil
		}
		err = fmt.Errorf("ask %s for %s: %w", server, name, err)
	}
	return nil, err
}

// Resolve returns a name's addresses, sorted. With no edge servers, it asks the system's resolver.
// If only the query for IPv6 fails, it returns the IPv4 addresses with the error.
func (e Edge) Resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	resolve := e.resolveByEdge
	if len(e) == 0 {
		resolve = resolveBySystem
	}
	addresses, err := resolve(ctx, name)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), err
}

func (e Edge) resolveByEdge(ctx context.Context, name string) ([]netip.Addr, error) {
	ipv4, err := e.lookUp(ctx, name, dns.TypeA)
	if err != nil {
		return nil, err
	}
	ipv6, err := e.lookUp(ctx, name, dns.TypeAAAA)
	return append(ipv4, ipv6...), err
}

func resolveBySystem(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*queryTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the system's resolver fails for %s", name)
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	return addresses, nil
}

// lookUp follows aliases, and asks again only for a target that the last answer does not cover.
func (e Edge) lookUp(ctx context.Context, name string, recordType uint16) ([]netip.Addr, error) {
	var known []dns.RR
	target := dns.Fqdn(name)
	for range maxAliases + 1 {
		owned := func(record dns.RR) bool { return strings.EqualFold(record.Header().Name, target) }
		if !slices.ContainsFunc(known, owned) {
			response, err := e.query(ctx, target, recordType, true)
			if err != nil {
				return nil, err
			}
			known = response.Answer
		}
		alias := slices.IndexFunc(known, func(record dns.RR) bool { return owned(record) && record.Header().Rrtype == dns.TypeCNAME })
		if alias < 0 {
			return dnsclient.Addresses(known, target), nil
		}
		target = known[alias].(*dns.CNAME).Target
	}
	return nil, fmt.Errorf("%s leads through more than %d aliases", name, maxAliases)
}

// Delegation is what the parent says of a zone.
type Delegation struct {
	// NameServers is the zone's NS set, sorted.
	NameServers []string
	// Addresses has those of each name server that has any.
	Addresses map[string][]netip.Addr
}

// Read returns a zone's delegation, with the addresses of its name servers and of the further ones that are named.
func (e Edge) Read(ctx context.Context, zone Zone, further []string) (Delegation, error) {
	nameServers, err := e.nameServers(ctx, zone)
	if err != nil {
		return Delegation{}, err
	}
	names := slices.Concat(nameServers, further)
	slices.Sort(names)
	names = slices.Compact(names)
	addresses := make([][]netip.Addr, len(names))
	errs := make([]error, len(names))
	var lookups sync.WaitGroup
	for i, name := range names {
		lookups.Go(func() { addresses[i], errs[i] = e.Resolve(ctx, name) })
	}
	lookups.Wait()
	d := Delegation{NameServers: nameServers, Addresses: map[string][]netip.Addr{}}
	for i, name := range names {
		if _, isSite := zone.TagOf(name); errs[i] != nil && isSite {
			return Delegation{}, errs[i]
		}
		if len(addresses[i]) > 0 {
			d.Addresses[name] = addresses[i]
		}
	}
	return d, nil
}

// nameServers asks the parent's own servers where it can. A resolver would only repeat this zone's copy of the NS set.
func (e Edge) nameServers(ctx context.Context, zone Zone) ([]string, error) {
	apex, err := e.query(ctx, zone.Parent, dns.TypeNS, true)
	if err != nil {
		return nil, err
	}
	servers := e
	if !apex.Authoritative {
		servers = e.serversOf(ctx, namesIn(apex, zone.Parent))
	}
	var response *dns.Msg
	if len(servers) > 0 {
		response, _ = servers.query(ctx, zone.Name, dns.TypeNS, false)
	}
	if response == nil {
		// A firewall may let only the resolver out.
		response, err = e.query(ctx, zone.Name, dns.TypeNS, true)
		if err != nil {
			return nil, err
		}
	}
	return namesIn(response, zone.Name), nil
}

// serversOf gives the first few names' addresses, on the first edge server's port as k8gb does.
func (e Edge) serversOf(ctx context.Context, names []string) (servers Edge) {
	for _, name := range names[:min(len(names), 2)] {
		if addresses, _ := e.lookUp(ctx, name, dns.TypeA); len(addresses) > 0 {
			servers = append(servers, net.JoinHostPort(addresses[0].String(), e.Ports()[0]))
		}
	}
	return servers
}

// Ports lists those on which k8gb asks a peer: the edge servers', and then 53.
func (e Edge) Ports() (ports []string) {
	for _, server := range append(slices.Clone(e), ":53") {
		if _, port, _ := net.SplitHostPort(server); !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// namesIn reads an NS set from an answer or a referral.
func namesIn(response *dns.Msg, zone string) (names []string) {
	for _, record := range slices.Concat(response.Answer, response.Ns) {
		if server, ok := record.(*dns.NS); ok && Canonical(server.Hdr.Name) == zone {
			names = append(names, Canonical(server.Ns))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
