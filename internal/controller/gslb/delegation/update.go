package delegation

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/dnsclient"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

const updateTimeout = 5 * time.Second

// Updater edits the parent zone by RFC 2136. It touches one NS record, and the addresses of that record's name.
type Updater struct {
	// Server is the parent zone's primary, with a port.
	Server string
	// Key is nil for unsigned updates.
	Key *tsig.Key
	TTL uint32
}

// Register adds a site's name server to the delegation, unless it is there with just these addresses.
func (u Updater) Register(ctx context.Context, zone Zone, tag string, addresses []netip.Addr) error {
	name := zone.NameServer(tag)
	// If the delegation cannot be read, the update is sent anyway.
	listed, err := Edge{u.Server}.Read(ctx, zone, nil)
	if err == nil && slices.Contains(listed.NameServers, name) && slices.Equal(listed.Addresses[name], addresses) {
		return nil
	}
	records := []dns.RR{u.nameServer(zone, name)}
	for _, address := range addresses {
		if address.Is4() {
			records = append(records, &dns.A{Hdr: u.header(name, dns.TypeA), A: address.AsSlice()})
		} else {
			records = append(records, &dns.AAAA{Hdr: u.header(name, dns.TypeAAAA), AAAA: address.AsSlice()})
		}
	}
	update := u.withoutAddresses(zone, name)
	update.Insert(records)
	return u.send(ctx, update)
}

// Withdraw removes what Register added. The delegation ends with its last NS record.
func (u Updater) Withdraw(ctx context.Context, zone Zone, tag string) error {
	name := zone.NameServer(tag)
	update := u.withoutAddresses(zone, name)
	update.Remove([]dns.RR{u.nameServer(zone, name)})
	return u.send(ctx, update)
}

func (u Updater) header(name string, recordType uint16) dns.RR_Header {
	return dns.RR_Header{Name: dns.Fqdn(name), Rrtype: recordType, Class: dns.ClassINET, Ttl: u.TTL}
}

func (u Updater) nameServer(zone Zone, name string) dns.RR {
	return &dns.NS{Hdr: u.header(zone.Name, dns.TypeNS), Ns: dns.Fqdn(name)}
}

func (u Updater) withoutAddresses(zone Zone, name string) *dns.Msg {
	update := new(dns.Msg).SetUpdate(dns.Fqdn(zone.Parent))
	update.RemoveRRset([]dns.RR{&dns.A{Hdr: u.header(name, dns.TypeA)}, &dns.AAAA{Hdr: u.header(name, dns.TypeAAAA)}})
	return update
}

func (u Updater) send(ctx context.Context, update *dns.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	response, err := dnsclient.QueryOver(ctx, "tcp", u.Server, u.Key, update)
	if err == nil && response.Rcode != dns.RcodeSuccess {
		err = fmt.Errorf("it answers %s", dns.RcodeToString[response.Rcode])
	}
	if err != nil {
		return fmt.Errorf("update %s at %s: %w", Canonical(update.Question[0].Name), u.Server, err)
	}
	return nil
}
