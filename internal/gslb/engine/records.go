package engine

import (
	"maps"
	"slices"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/gslb/authority"
	"berth.dev/berth/internal/gslb/peers"
	"berth.dev/berth/internal/gslb/source"
)

// writtenRecords joins the hand-written records of a name, oldest first, with the challenges of peers.
// It returns what of them to tell peers, if anything.
func (n *name) writtenRecords() (map[string]authority.Records, *peers.Offer) {
	all := map[string]authority.Records{}
	var offer peers.Offer
	for _, part := range slices.SortedFunc(maps.Values(n.written), func(a, b writtenRecords) int { return olderFirst(a.object, b.object) }) {
		for _, record := range part.records {
			if all[record.Name] = join(all[record.Name], record, part.geo); record.Name == n.text {
				continue
			}
			for _, group := range record.Groups {
				offer.Health, offer.Addresses = k8gbv1.Healthy, source.Sorted(append(offer.Addresses, group.Addresses...))
			}
		}
	}
	if peers.IsChallenge(n.text) {
		shared := all[n.text]
		offer.Texts = shared.Texts
		for _, p := range n.zone.peers {
			if theirs, _ := p.Offer(n.text); len(theirs.Texts) > 0 {
				const challengeTTL = 5
				shared = join(shared, source.Record{Texts: theirs.Texts, TTL: challengeTTL}, geoState{})
				all[n.text] = shared
			}
		}
	}
	if offer.Health == "" && len(offer.Texts) == 0 {
		return all, nil
	}
	return all, &offer
}

// join adds a record to those of its name. A set has one TTL, which is the lowest.
func join(all authority.Records, record source.Record, geo geoState) authority.Records {
	lowest := func(ttl uint32, isFirst bool) uint32 {
		if isFirst {
			return record.TTL
		}
		return min(ttl, record.TTL)
	}
	switch {
	case record.Alias != "" && all.Alias == "":
		all.Alias, all.AliasTTL = record.Alias, record.TTL
	case len(record.Texts) > 0:
		all.TextTTL = lowest(all.TextTTL, len(all.Texts) == 0)
		all.Texts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all.Texts, record.Texts))))
	case len(record.Groups) > 0:
		all.AddressTTL, all.Groups = lowest(all.AddressTTL, len(all.Groups) == 0), slices.Concat(all.Groups, record.Groups)
		if record.ByGeo && geo.places != nil {
			all.Locator = geo.places
		}
	}
	return all
}

// addAnswer puts a Gslb's addresses in place of any that were written by hand. Texts stay.
func (n *name) addAnswer(all map[string]authority.Records, local *peers.Offer) {
	g := n.holders[0]
	answer := authority.Records{AddressTTL: g.Policy.TTL, Pending: n.decision.Pending, Texts: all[n.text].Texts, TextTTL: all[n.text].TextTTL}
	for _, verdict := range n.decision.Verdicts {
		if verdict.Answered {
			answer.Groups = append(answer.Groups, authority.Group{Weight: uint32(verdict.Weight), Addresses: verdict.Addresses})
		}
	}
	if g.geo.places != nil {
		answer.Locator = g.geo.places
	}
	clear(all)
	if all[n.text] = answer; local.Health == k8gbv1.Healthy {
		for _, name := range peers.TargetNames(n.text) {
			all[name] = authority.Records{AddressTTL: g.Policy.TTL, Groups: []authority.Group{{Addresses: local.Addresses}}}
		}
	}
}

// pack reports whether the records differ from those before.
func (n *name) pack(records map[string]authority.Records) (changed bool) {
	if maps.EqualFunc(records, n.records, authority.Records.Equal) {
		return false
	}
	n.records, n.packed = records, nil
	for text, held := range records {
		if held.Alias != "" && text == n.zone.served.Name {
			// The apex has its SOA, and so can be no alias.
			held.Alias = ""
		}
		// The names were checked when they were read.
		if packed, err := authority.Pack(text, held); err == nil {
			n.packed = append(n.packed, packed)
		}
	}
	return true
}
