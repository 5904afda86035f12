package engine

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// zoneState is a zone that this site answers for.
type zoneState struct {
	served dnsserver.Zone
	object *k8gbv1.ZoneDelegation
	// peers are the other sites of the zone, by geo tag.
	peers map[string]*polledPeer
	// hubPeers has, in order, the tags of those that have joined this site's hub.
	hubPeers []string
	drained  bool
}

// ZoneResult is what is known of one ZoneDelegation. It is shared, and must not be edited.
type ZoneResult struct {
	Object *k8gbv1.ZoneDelegation
	Zone   delegation.Zone
	// DuplicateOf names an older ZoneDelegation of the same zone, if there is one.
	DuplicateOf string
	// Delegation is what the parent said last.
	Delegation delegation.Delegation
	// ParentError says why the parent cannot be read now.
	ParentError string
	// Initializing is true until the parent and this site's own addresses have been looked up once.
	Initializing bool
	// Addresses are those of this site's name server.
	Addresses []netip.Addr
	Peers     map[string]*peers.Peer
	// Signing is nil unless the site has a key from its agent.
	Signing *k8gbv1.Signing
}

func (e *Engine) readZones(ctx context.Context, p *pass) {
	r := e.newReadSet(ctx, zonesKey)
	defer r.commit()
	e.loading.Delete(zonesKey)
	own := r.nameServerAddresses()
	objects := source.All[*k8gbv1.ZoneDelegation](r, zonesKey)
	slices.SortFunc(objects, objectmeta.OlderFirst)

	results := map[string]*ZoneResult{}
	// servedBy has the name of the oldest ZoneDelegation of each zone.
	servedBy := map[string]string{}
	for _, object := range objects {
		zone := e.zoneOf(object)
		result := &ZoneResult{
			Object:       object,
			Zone:         zone,
			DuplicateOf:  servedBy[zone.Name],
			Addresses:    own.addresses,
			Initializing: !own.done,
		}
		results[object.Name] = result
		// The name may be invalid, since k8gb's CRD admits anything.
		if result.DuplicateOf == "" && source.IsName(zone.Name) {
			servedBy[zone.Name] = object.Name
			r.readParent(result)
			e.serveZone(ctx, p, result)
		}
	}
	for name := range e.zones {
		if servedBy[name] == "" {
			e.removeZone(p, name)
		}
	}
	e.publishZoneResults(results)
}

func (e *Engine) zoneOf(object *k8gbv1.ZoneDelegation) delegation.Zone {
	return delegation.Zone{
		Name:   source.ZoneName(object),
		Parent: delegation.Canonical(string(object.Spec.ParentZone)),
		Prefix: e.config.NameServerPrefix,
	}
}

func (e *Engine) serveZone(ctx context.Context, p *pass, result *ZoneResult) {
	zone := e.zones[result.Zone.Name]
	if zone == nil {
		zone = &zoneState{peers: map[string]*polledPeer{}}
		e.zones[result.Zone.Name] = zone
		p.allNames = true
	}
	if drained := source.IsDrained(result.Object); drained != zone.drained {
		zone.drained = drained
		p.allNames = true
	}
	if zone.object != nil && !allowsSameNames(zone.object, result.Object) {
		p.allNames = true
	}
	zone.object = result.Object
	e.updatePeers(ctx, p, zone, result)
	served := dnsserver.Zone{
		Name:          result.Zone.Name,
		NameServers:   e.nameServersOf(result),
		NameServerTTL: e.config.NameServerTTL,
		NegativeTTL:   uint32(max(result.Object.Spec.DNSZoneNegTTL, 0)),
	}
	if !reflect.DeepEqual(served, zone.served) {
		zone.served = served
		p.reindex = true
	}
}

func allowsSameNames(a, b *k8gbv1.ZoneDelegation) bool {
	return a.Annotations[api.AllowedNamespacesAnnotation] == b.Annotations[api.AllowedNamespacesAnnotation] &&
		ownership.AwaitsCheck(a) == ownership.AwaitsCheck(b) && slices.Equal(a.Status.KeptRecords, b.Status.KeptRecords)
}

// nameServersOf returns the zone's NS set: the parent's if that has one, and otherwise one name for each known site.
func (e *Engine) nameServersOf(result *ZoneResult) []string {
	if len(result.Delegation.NameServers) > 0 {
		return result.Delegation.NameServers
	}
	tags := append(slices.Collect(maps.Keys(result.Peers)), e.tag)
	slices.Sort(tags)
	var names []string
	for _, tag := range tags {
		if result.Zone.Check(tag) == nil {
			names = append(names, result.Zone.NameServer(tag))
		}
	}
	return names
}

func (e *Engine) removeZone(p *pass, name string) {
	for _, peer := range e.zones[name].peers {
		peer.stop()
	}
	delete(e.zones, name)
	p.allNames = true
	p.reindex = true
}

// narrowestZone returns the narrowest zone that holds a name, or nil.
func narrowestZone(zones map[string]*zoneState, name string) *zoneState {
	for {
		if zone := zones[name]; zone != nil {
			return zone
		}
		_, parent, hasParent := strings.Cut(name, ".")
		if !hasParent {
			return nil
		}
		name = parent
	}
}

// applyDrain withholds this site's offer if the zone is drained. The zone may be nil.
func (z *zoneState) applyDrain(site strategy.Site) strategy.Site {
	if z == nil || !z.drained {
		return site
	}
	// The addresses go also if the site is unhealthy. A Gslb that fails open would answer with them, and the site may be switched off.
	site.Addresses = nil
	if site.Health == k8gbv1.Healthy {
		site.Health = k8gbv1.Drained
		site.Message = "this site is drained"
	}
	return site
}
