package engine

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/objectmeta"
)

type zone struct {
	served  dnsserver.Zone
	peers   map[string]*peer
	drained bool
}

type peer struct {
	*peers.Peer

	stop context.CancelFunc
}

// ZoneResult is what is known of one ZoneDelegation.
type ZoneResult struct {
	Object *k8gbv1.ZoneDelegation
	Zone   delegation.Zone
	// DuplicateOf names an older ZoneDelegation of the same zone, if there is one.
	DuplicateOf string
	// Delegation is as the parent last told it. ParentFault says why it cannot be read now.
	Delegation  delegation.Delegation
	ParentError string
	// Initializing is true until the parent and this site's own addresses have been asked for once.
	Initializing bool
	// Addresses are those of this site's name server.
	Addresses []netip.Addr
	Peers     map[string]*peers.Peer
}

func (e *Engine) readZones(ctx context.Context, round *round) {
	r := e.begin(ctx, zonesKey)
	defer r.end()
	e.loading.Delete(zonesKey)
	results, first := map[string]*ZoneResult{}, map[string]string{}
	own := r.nameServerAddresses()
	for _, object := range slices.SortedFunc(slices.Values(source.All[*k8gbv1.ZoneDelegation](r, zonesKey)), objectmeta.OlderFirst) {
		z := e.zoneOfObject(object)
		result := &ZoneResult{Object: object, Zone: z, DuplicateOf: first[z.Name], Addresses: own.addresses, Initializing: !own.done}
		// Under k8gb's CRD, anything is admitted.
		results[object.Name] = result
		if result.DuplicateOf == "" && source.IsName(z.Name) {
			first[z.Name] = object.Name
			r.readDelegation(result)
			e.serveZone(ctx, round, result)
		}
	}
	for name, z := range e.zones {
		if first[name] == "" {
			for _, p := range z.peers {
				p.stop()
			}
			delete(e.zones, name)
			round.allNames, round.reindex = true, true
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.zoneResults = results
	for name := range results {
		e.announce(source.Key{Kind: source.ZoneDelegation, Name: name})
	}
}

func (r *reading) readDelegation(result *ZoneResult) {
	if len(r.config.Edge) == 0 {
		return
	}
	r.parented = append(r.parented, result.Zone)
	state := r.parents.get(r, result.Zone, func() parentState { return parentState{Delegation: recorded(result.Object)} })
	result.Delegation, result.ParentError, result.Initializing = state.Delegation, state.fault, result.Initializing || !state.done
	if !state.done && len(state.Addresses) == 0 {
		r.loading.Insert(zonesKey)
	}
}

// recorded reads back what status has of the parent, so that a restart finds its peers while that is away.
func recorded(object *k8gbv1.ZoneDelegation) delegation.Delegation {
	addresses := map[string][]netip.Addr{}
	for _, server := range object.Status.DNSServers {
		if address, err := netip.ParseAddr(server.Address); err == nil && source.IsName(server.Name) {
			addresses[server.Name] = append(addresses[server.Name], address)
		}
	}
	return delegation.Delegation{NameServers: slices.Sorted(maps.Keys(addresses)), Addresses: addresses}
}

// nameServerAddresses finds where this site's server is reached from outside.
func (r *reading) nameServerAddresses() lookup {
	if len(r.config.NameServerAddresses) > 0 {
		return lookup{addresses: r.config.NameServerAddresses, done: true}
	}
	var texts []string
	marked := source.Key{Kind: source.Service, Namespace: r.config.Namespace, Label: k8gbv1.IPSourceLabel + "=true"}
	services := source.All[*corev1.Service](r, marked)
	if r.config.NameServerByService && len(services) == 0 {
		marked.Label = "app.kubernetes.io/name=coredns"
		services = source.All[*corev1.Service](r, marked)
	}
	for _, service := range services {
		found, _ := source.ServiceAddresses(service)
		texts = append(texts, found...)
	}
	if len(texts) == 0 && !r.config.NameServerByService {
		texts = r.markedIngress()
	}
	if listening := r.server.Addr().Addr(); len(texts) == 0 && !listening.IsUnspecified() {
		texts = []string{listening.String()}
	}
	found, _ := r.addressesOf(texts)
	return found
}

// markedIngress returns the addresses of the one that is labelled as their source. Anyone may label an
// Ingress, so one in berth's namespace comes first, then the one that is in use, and then the oldest.
func (r *reading) markedIngress() (texts []string) {
	var inUse []netip.Addr
	for _, object := range source.All[*k8gbv1.ZoneDelegation](r, zonesKey) {
		inUse = append(inUse, recorded(object).Addresses[r.zoneOfObject(object).NameServer(r.tag)]...)
	}
	best := -1
	marked := source.All[*networkingv1.Ingress](r, source.Key{Kind: source.Ingress, Label: k8gbv1.IPSourceLabel + "=true"})
	for _, ingress := range slices.SortedFunc(slices.Values(marked), objectmeta.OlderFirst) {
		candidate, _ := source.IngressAddresses(ingress)
		rank := 0
		if found, _ := r.addressesOf(candidate); ingress.Namespace == r.config.Namespace {
			rank = 2
		} else if !found.done || slices.ContainsFunc(found.addresses, func(a netip.Addr) bool { return slices.Contains(inUse, a) }) {
			rank = 1
		}
		if rank > best {
			best, texts = rank, candidate
		}
	}
	return texts
}

func (e *Engine) zoneOfObject(object *k8gbv1.ZoneDelegation) delegation.Zone {
	return delegation.Zone{
		Name: delegation.Canonical(string(object.Spec.LoadBalancedZone)), Parent: delegation.Canonical(string(object.Spec.ParentZone)),
		Prefix: e.config.NameServerPrefix,
	}
}

func (e *Engine) serveZone(ctx context.Context, round *round, result *ZoneResult) {
	z := e.zones[result.Zone.Name]
	if z == nil {
		z = &zone{peers: map[string]*peer{}}
		e.zones[result.Zone.Name], round.allNames = z, true
	}
	if drained := isDrained(result.Object); drained != z.drained {
		z.drained, round.allNames = drained, true
	}
	servers := e.peerServers(result)
	for tag, p := range z.peers {
		if _, stays := servers[tag]; !stays {
			p.stop()
			delete(z.peers, tag)
			round.allNames = true
		}
	}
	result.Peers = map[string]*peers.Peer{}
	for tag, servers := range servers {
		if z.peers[tag] == nil {
			z.peers[tag], round.allNames = e.follow(ctx, result.Zone.Name, tag, servers), true
		}
		z.peers[tag].SetServers(servers)
		result.Peers[tag] = z.peers[tag].Peer
	}
	served := dnsserver.Zone{
		Name: result.Zone.Name, NameServers: result.Delegation.NameServers,
		NameServerTTL: e.config.NameServerTTL, NegativeTTL: uint32(max(result.Object.Spec.DNSZoneNegTTL, 0)),
	}
	if len(served.NameServers) == 0 {
		for _, tag := range slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(servers)), e.tag))) {
			if result.Zone.Check(tag) == nil {
				served.NameServers = append(served.NameServers, result.Zone.NameServer(tag))
			}
		}
	}
	if !reflect.DeepEqual(served, z.served) {
		z.served, round.reindex = served, true
	}
}

func isDrained(zone *k8gbv1.ZoneDelegation) bool {
	return zone.Annotations[api.DrainAnnotation] == "true" || zone.Annotations[api.DrainAnnotation] == api.DrainByHub
}

// isServedElsewhere reports whether another berth has a Gslb for a name. It may be called from any goroutine.
func (e *Engine) isServedElsewhere(name string) bool {
	for _, z := range e.Zones() {
		for _, p := range z.Peers {
			if p.Serves(name) {
				return true
			}
		}
	}
	return false
}

// peerServers returns each peer's addresses. One that was given with its address is not looked for in the parent.
func (e *Engine) peerServers(result *ZoneResult) map[string][]string {
	tags := slices.Clone(e.config.PeerTags)
	for _, nameServer := range result.Delegation.NameServers {
		if tag, isSite := result.Zone.TagOf(nameServer); isSite && len(e.config.PeerTags) == 0 {
			tags = append(tags, tag)
		}
	}
	servers := map[string][]string{}
	for _, tag := range tags {
		servers[tag] = nil
		for _, port := range e.config.Edge.Ports() {
			for _, address := range result.Delegation.Addresses[result.Zone.NameServer(tag)] {
				servers[tag] = append(servers[tag], net.JoinHostPort(address.String(), port))
			}
		}
	}
	maps.Copy(servers, e.config.Peers)
	delete(servers, e.tag)
	return servers
}

func (e *Engine) follow(ctx context.Context, zone, tag string, servers []string) *peer {
	config := peers.Config{Tag: tag, Zone: zone, Servers: servers, Changed: e.offersChanged}
	if !slices.Contains(e.config.UnsignedPeers, tag) {
		config.Key = e.config.PeerKey
	}
	ctx, stop := context.WithCancel(ctx)
	return &peer{peers.StartPolling(ctx, config), stop}
}

// zoneOf returns the narrowest zone that holds a name, or nil.
func (e *Engine) zoneOf(name string) *zone {
	for more := true; more; _, name, more = strings.Cut(name, ".") {
		if z := e.zones[name]; z != nil {
			return z
		}
	}
	return nil
}
