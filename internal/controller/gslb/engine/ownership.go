package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/source"
)

// nameStates has the state of every name. It is the ownership.Names of a running engine.
type nameStates map[string]*nameState

func (all nameStates) Claims(name string) []ownership.Claim {
	n := all[name]
	if n == nil {
		return nil
	}
	var claims []ownership.Claim
	for _, state := range n.claims {
		claims = append(claims, ownership.ClaimOf(state.gslb, name, state.recorded[name] != nil))
	}
	for _, part := range n.static {
		if slices.ContainsFunc(part.records, func(record source.Record) bool { return ownership.ClaimedBy(record) == name }) {
			claims = append(claims, ownership.Claim{Object: part.object, Standing: ownership.Static})
		}
	}
	return claims
}

func (all nameStates) Children(name string) []string {
	return ownership.ChildrenAmong(maps.Keys(all), name)
}

func (z *zoneState) rules(names ownership.Names) ownership.Rules {
	rules := ownership.RulesOf(z.object, names)
	if z.hasHubPeers() {
		rules.Peers = z
	}
	return rules
}

func (z *zoneState) hasHubPeers() bool { return len(z.hubPeers) > 0 }

// Users implements ownership.Peers.
func (z *zoneState) Users(name string) (sites [][]string) {
	for _, tag := range z.hubPeers {
		if users := z.peers[tag].Users(name); len(users) > 0 {
			sites = append(sites, users)
		}
	}
	return sites
}

// AreHeard implements ownership.Peers.
func (z *zoneState) AreHeard() bool {
	return !slices.ContainsFunc(z.hubPeers, func(tag string) bool { return !z.peers[tag].HasSynced() })
}

// describeClaims has all that other names depend on, so that they are decided again only when that changes.
func describeClaims(claims []ownership.Claim) string {
	var parts []string
	for _, claim := range claims {
		parts = append(parts, fmt.Sprint(claim.GetUID(), claim.Standing, claim.GetAnnotations()[api.AllowedNamespacesAnnotation]))
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

// findDependentNames adds the names whose use depends on who claims one of those that have changed.
func (e *Engine) findDependentNames(p *pass) {
	for _, name := range p.names.UnsortedList() {
		n := e.names[name]
		if n == nil {
			continue
		}
		claims := describeClaims(e.names.Claims(name))
		if claims == n.describedClaims {
			continue
		}
		n.describedClaims = claims
		subject, _ := ownership.Subject(name)
		_, parent, _ := strings.Cut(subject, ".")
		p.names.Insert(e.namesBySubject[subject].UnsortedList()...)
		p.names.Insert(e.namesBySubject[parent].UnsortedList()...)
		// Wildcards are few, and seldom change hands.
		if name != subject || e.names["*."+name] != nil {
			p.wildcards.Insert(subject)
		}
	}
	if len(p.wildcards) == 0 {
		return
	}
	for name := range e.names {
		for _, parent, found := strings.Cut(name, "."); found; _, parent, found = strings.Cut(parent, ".") {
			if p.wildcards.Has(parent) {
				p.names.Insert(name)
			}
		}
	}
}

// indexBySubject adds a name to namesBySubject, or removes it.
func (e *Engine) indexBySubject(name string, exists bool) {
	subject, _ := ownership.Subject(name)
	switch names := e.namesBySubject[subject]; {
	case exists && names == nil:
		e.namesBySubject[subject] = sets.New(name)
	case exists:
		names.Insert(name)
	case names.Delete(name).Len() == 0:
		delete(e.namesBySubject, subject)
	}
}
