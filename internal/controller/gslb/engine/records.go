package engine

import (
	"maps"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
)

// answerRecords returns the records of a name that has owners, and those of its target names.
// Of its static records only the texts stay.
func (n *nameState) answerRecords(static dnsserver.Records, local *peers.Offer) map[string]dnsserver.Records {
	ttl := n.policy().TTL
	answer := dnsserver.Records{
		AddressTTL: ttl,
		Pending:    n.decision.Pending,
		Texts:      static.Texts,
		TextTTL:    static.TextTTL,
	}
	for _, site := range n.decision.Sites {
		if site.Answered {
			answer.Groups = append(answer.Groups, dnsserver.Group{Weight: uint32(site.Weight), Addresses: site.Addresses})
		}
	}
	if places := n.owners[0].geo.places; places != nil {
		answer.Locator = places
	}
	all := map[string]dnsserver.Records{n.name: answer}
	if local.Health == k8gbv1.Healthy {
		for _, targetName := range peers.TargetNames(n.name) {
			all[targetName] = dnsserver.Records{AddressTTL: ttl, Groups: []dnsserver.Group{{Addresses: local.Addresses}}}
		}
	}
	return all
}

// setRecords packs the records for the server, and reports whether they differ from those before.
func (n *nameState) setRecords(all map[string]dnsserver.Records) (changed bool) {
	if maps.EqualFunc(all, n.records, dnsserver.Records.Equal) {
		return false
	}
	n.records = all
	n.packed = nil
	for name, records := range all {
		if name == n.zone.served.Name {
			// The apex has an SOA record, and so cannot be an alias.
			records.Alias = ""
		}
		// The names were checked when they were read.
		if packed, err := dnsserver.Pack(name, records); err == nil {
			n.packed = append(n.packed, packed)
		}
	}
	return true
}
