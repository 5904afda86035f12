package engine

import (
	"context"
	"maps"
	"net"
	"slices"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// polledPeer is a peer, and the way to stop polling it.
type polledPeer struct {
	*peers.Peer

	stop context.CancelFunc
}

// updatePeers starts and stops polling the zone's peers, and lists them in the result.
func (e *Engine) updatePeers(ctx context.Context, p *pass, zone *zoneState, result *ZoneResult) {
	serversByTag := e.peerServers(result)
	for tag, peer := range zone.peers {
		if _, isWanted := serversByTag[tag]; !isWanted {
			peer.stop()
			delete(zone.peers, tag)
			p.allNames = true
		}
	}
	result.Peers = map[string]*peers.Peer{}
	var signed []string
	for tag, servers := range serversByTag {
		if zone.peers[tag] == nil {
			zone.peers[tag] = e.startPolling(ctx, result.Zone.Name, tag, servers)
			p.allNames = true
		}
		zone.peers[tag].SetServers(servers)
		key := e.keyFor(result.Zone.Name, tag)
		zone.peers[tag].SetKey(key)
		result.Peers[tag] = zone.peers[tag].Peer
		if key != nil {
			signed = append(signed, tag)
		}
	}
	isOfOtherHub := func(tag string) bool {
		return e.config.Keyring == nil || e.config.Keyring.Asking(result.Zone.Name, tag) == nil
	}
	hubPeers := slices.DeleteFunc(slices.Sorted(maps.Keys(zone.peers)), isOfOtherHub)
	if !slices.Equal(hubPeers, zone.hubPeers) {
		zone.hubPeers = hubPeers
		p.allNames = true
	}
	if e.config.Keyring != nil && e.config.Keyring.PublicKey() != nil {
		slices.Sort(signed)
		result.Signing = &k8gbv1.Signing{GeoTag: e.tag, PublicKey: e.config.Keyring.PublicKey(), Peers: signed}
	}
}

// keyFor returns nil for a peer that need not sign its answers.
func (e *Engine) keyFor(zone, tag string) *tsig.Key {
	switch {
	case slices.Contains(e.config.UnsignedPeers, tag):
		return nil
	case e.config.PeerKey != nil || e.config.Keyring == nil:
		return e.config.PeerKey
	}
	return e.config.Keyring.Asking(zone, tag)
}

// PeerKeysChanged has the engine look at its keyring again. It may be called from any goroutine.
func (e *Engine) PeerKeysChanged() { e.queue.add(func(c *changes) { c.readers.Insert(zonesKey) }) }

// peerServers returns each peer's servers, by tag. Configured servers take the place of those in the parent zone.
func (e *Engine) peerServers(result *ZoneResult) map[string][]string {
	tags := e.config.PeerTags
	if len(tags) == 0 {
		tags = result.Zone.TagsOf(result.Delegation.NameServers)
	}
	servers := map[string][]string{}
	for _, tag := range tags {
		// A peer with no address is listed too, so that it counts as unreachable.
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

func (e *Engine) startPolling(ctx context.Context, zone, tag string, servers []string) *polledPeer {
	config := peers.Config{Tag: tag, Zone: zone, Servers: servers, Key: e.keyFor(zone, tag), Changed: e.offersChanged}
	ctx, stop := context.WithCancel(ctx)
	return &polledPeer{Peer: peers.StartPolling(ctx, config), stop: stop}
}

// peerChallenges lists the valid names at which peers have DNS-01 challenges.
func (z *zoneState) peerChallenges() []string {
	var names []string
	for _, peer := range z.peers {
		for _, name := range peer.Challenges() {
			if source.IsName(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// isServedElsewhere reports whether another berth has a Gslb for a name. It may be called from any goroutine.
func (e *Engine) isServedElsewhere(name string) bool {
	for _, zone := range e.Zones() {
		for _, peer := range zone.Peers {
			if peer.Serves(name) {
				return true
			}
		}
	}
	return false
}
