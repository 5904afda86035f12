package engine

import (
	"maps"
	"slices"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// writtenRecords joins the hand-written records of a name, oldest first, with the challenges of peers.
// It returns what of them to tell peers, if anything.
func (n *name) writtenRecords() (map[string]dnsserver.Records, *peers.Offer) {
	all := map[string]dnsserver.Records{}
	var offer peers.Offer
	for _, part := range slices.SortedFunc(maps.Values(n.written), func(a, b writtenRecords) int { return objectmeta.OlderFirst(a.object, b.object) }) {
		for _, record := range part.records {
			joined, err := record.Join(all[record.Name])
			if err == nil && record.ByGeo && part.geo.places != nil {
				joined.Locator = part.geo.places
			}
			all[record.Name] = joined
			if err != nil || record.Name == n.text {
				continue
			}
			for _, group := range record.Groups {
				offer.Health, offer.Addresses = k8gbv1.Healthy, source.Sorted(append(offer.Addresses, group.Addresses...))
			}
		}
	}
	if peers.IsChallenge(n.text) {
		offer.Texts = all[n.text].Texts
		for _, tag := range slices.Sorted(maps.Keys(n.zone.peers)) {
			if theirs, _ := n.zone.peers[tag].Offer(n.text); len(theirs.Texts) > 0 {
				const challengeTTL = 5
				all[n.text], _ = source.Record{Texts: theirs.Texts, TTL: challengeTTL}.Join(all[n.text])
			}
		}
	}
	if offer.Health == "" && len(offer.Texts) == 0 {
		return all, nil
	}
	return all, &offer
}

// addAnswer puts a Gslb's addresses in place of any that were written by hand. Texts stay.
func (n *name) addAnswer(all map[string]dnsserver.Records, local *peers.Offer) {
	g := n.holders[0]
	answer := dnsserver.Records{AddressTTL: g.Policy.TTL, Pending: n.decision.Pending, Texts: all[n.text].Texts, TextTTL: all[n.text].TextTTL}
	for _, verdict := range n.decision.Sites {
		if verdict.Answered {
			answer.Groups = append(answer.Groups, dnsserver.Group{Weight: uint32(verdict.Weight), Addresses: verdict.Addresses})
		}
	}
	if g.geo.places != nil {
		answer.Locator = g.geo.places
	}
	clear(all)
	all[n.text] = answer
	if local.Health == k8gbv1.Healthy {
		for _, name := range peers.TargetNames(n.text) {
			all[name] = dnsserver.Records{AddressTTL: g.Policy.TTL, Groups: []dnsserver.Group{{Addresses: local.Addresses}}}
		}
	}
}

// pack reports whether the records differ from those before.
func (n *name) pack(records map[string]dnsserver.Records) (changed bool) {
	if maps.EqualFunc(records, n.records, dnsserver.Records.Equal) {
		return false
	}
	n.records, n.packed = records, nil
	for text, held := range records {
		if held.Alias != "" && text == n.zone.served.Name {
			// The apex has its SOA, and so can be no alias.
			held.Alias = ""
		}
		// The names were checked when they were read.
		if packed, err := dnsserver.Pack(text, held); err == nil {
			n.packed = append(n.packed, packed)
		}
	}
	return true
}
