package engine

import (
	"context"
	"maps"
	"slices"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// challengeTTL is that of the DNS-01 challenges that come from peers, in seconds.
const challengeTTL = 5

// staticPart is what one static DNSEndpoint has for one name.
type staticPart struct {
	object  *externaldnsv1.DNSEndpoint
	records []source.Record
	geo     geoState
}

// stateNameOf returns the name whose state holds a record. The records of a host's target names are held with the host.
func stateNameOf(record source.Record) string {
	if host, isTargetName := peers.HostOf(record.Name); isTargetName && source.IsName(host) {
		return host
	}
	return record.Name
}

func (e *Engine) readStaticRecords(ctx context.Context, p *pass, key source.Key) {
	r := e.newReadSet(ctx, key)
	defer r.commit()
	for _, record := range e.staticRecords[key] {
		name := stateNameOf(record)
		delete(e.names[name].static, key)
		p.names.Insert(name)
	}
	delete(e.staticRecords, key)

	object := source.One[*externaldnsv1.DNSEndpoint](e.objects, key)
	if object == nil || !source.IsStatic(object) {
		return
	}
	// berth status reports the entries that are invalid.
	records, _ := source.RecordsOf(object)
	e.staticRecords[key] = records
	for _, record := range records {
		n := e.ensureName(stateNameOf(record))
		part := n.static[key]
		part.object = object
		part.records = append(part.records, record)
		if record.ByGeo {
			part.geo = r.geoFile()
		}
		n.static[key] = part
		p.names.Insert(n.name)
	}
}

// joinStaticRecords returns the static records of a name and of its target names, joined oldest first, with the challenges
// of peers. It also returns what to offer to peers, which is nil if there is nothing.
func (n *nameState) joinStaticRecords(names ownership.Names) (map[string]dnsserver.Records, *peers.Offer) {
	all := map[string]dnsserver.Records{}
	var offer peers.Offer
	olderFirst := func(a, b staticPart) int { return objectmeta.OlderFirst(a.object, b.object) }
	for _, part := range slices.SortedFunc(maps.Values(n.static), olderFirst) {
		rules := n.zone.rules(names)
		// berth status reports the records that are refused.
		if !ownership.IsKept(n.zone.object, part.object) && rules.HeldByOther(n.name, part.object.Namespace) != "" {
			n.hasRefusal = true
			continue
		}
		for _, record := range part.records {
			joined, err := record.Join(all[record.Name])
			if err == nil && record.ByGeo && part.geo.places != nil {
				joined.Locator = part.geo.places
			}
			all[record.Name] = joined
			if err == nil && record.Name != n.name {
				addTargets(&offer, record)
			}
		}
	}
	if peers.IsChallenge(n.name) {
		offer.Texts = all[n.name].Texts
		n.addPeerChallenges(all)
	}
	if offer.Health == "" && len(offer.Texts) == 0 {
		return all, nil
	}
	return all, &offer
}

// addTargets offers the addresses at a target name, as k8gb would serve them to its peers.
func addTargets(offer *peers.Offer, record source.Record) {
	for _, group := range record.Groups {
		offer.Health = k8gbv1.Healthy
		offer.Addresses = source.Sorted(append(offer.Addresses, group.Addresses...))
	}
}

func (n *nameState) addPeerChallenges(all map[string]dnsserver.Records) {
	for _, tag := range slices.Sorted(maps.Keys(n.zone.peers)) {
		offer, _ := n.zone.peers[tag].Offer(n.name)
		if len(offer.Texts) > 0 {
			record := source.Record{Texts: offer.Texts, TTL: challengeTTL}
			// Texts that cannot be joined are left out.
			all[n.name], _ = record.Join(all[n.name])
		}
	}
}
