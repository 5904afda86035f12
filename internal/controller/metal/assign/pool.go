package assign

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// pool hands out servers in name order, in time that grows with servers plus
// claims, not with their product.
type pool struct {
	servers []*metalv1.Server
	byLabel map[label][]*metalv1.Server
	taken   map[*metalv1.Server]bool
	demands map[string]*demand
	// byNamespace is set if any server is kept for certain namespaces.
	byNamespace bool
}

type label struct{ key, value string }

// demand is shared by the claims for which the same servers will do.
type demand struct {
	matching []*metalv1.Server
	// next is the first of them that may still be free.
	next int
	wait status.Outcome
}

func newPool(servers map[string]*metalv1.Server) *pool {
	p := &pool{
		servers: slices.SortedFunc(maps.Values(servers), func(a, b *metalv1.Server) int { return strings.Compare(a.Name, b.Name) }),
		byLabel: map[label][]*metalv1.Server{},
		taken:   map[*metalv1.Server]bool{},
		demands: map[string]*demand{},
	}
	for _, server := range p.servers {
		p.byNamespace = p.byNamespace || metav1.HasAnnotation(server.ObjectMeta, metalv1.NamespacesAnnotation)
		for key, value := range server.Labels {
			p.byLabel[label{key, value}] = append(p.byLabel[label{key, value}], server)
		}
	}
	return p
}

func (p *pool) obstacle(claim *metalv1.ServerClaim, server *metalv1.Server) Obstacle {
	if p.taken[server] {
		return Reserved
	}
	return obstacle(claim, server)
}

func (p *pool) demandOf(claim *metalv1.ServerClaim, selector labels.Selector) *demand {
	key := fmt.Sprintf("%s %q", selector, claim.Spec.Tolerations)
	if p.byNamespace {
		key += claim.Namespace
	}
	if p.demands[key] == nil {
		d := &demand{}
		for _, server := range p.shortlist(selector) {
			if selector.Matches(labels.Set(server.Labels)) {
				d.matching = append(d.matching, server)
			}
		}
		p.demands[key] = d
	}
	return p.demands[key]
}

// shortlist narrows the servers by the selector's rarest required label.
func (p *pool) shortlist(selector labels.Selector) []*metalv1.Server {
	shortest := p.servers
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		values := requirement.ValuesUnsorted()
		if operator := requirement.Operator(); len(values) == 1 && (operator == selection.Equals || operator == selection.In) {
			if servers := p.byLabel[label{requirement.Key(), values[0]}]; len(servers) < len(shortest) {
				shortest = servers
			}
		}
	}
	return shortest
}

// first returns the first free server that the claim may have.
func (p *pool) first(claim *metalv1.ServerClaim, d *demand) *metalv1.Server {
	for ; d.next < len(d.matching); d.next++ {
		if server := d.matching[d.next]; p.obstacle(claim, server) == NoObstacle {
			return server
		}
	}
	return nil
}

// shortage says why a demand has no free server. Call it once all are handed out.
func (p *pool) shortage(claim *metalv1.ServerClaim, d *demand) status.Outcome {
	switch {
	case len(p.servers) == 0:
		return status.Waiting(ReasonNoMatch, "there are no servers")
	case len(d.matching) == 0:
		return status.Waiting(ReasonNoMatch, "0 match: no server has the labels of serverSelector")
	case d.wait.Reason == "":
		counts := map[Obstacle]int{}
		for _, server := range d.matching {
			counts[p.obstacle(claim, server)]++
		}
		var parts []string
		for _, found := range obstacles {
			if counts[found] > 0 {
				parts = append(parts, fmt.Sprintf("%d %s", counts[found], found))
			}
		}
		d.wait = status.Waiting(ReasonNoneFree, "%d match: %s", len(d.matching), strings.Join(parts, ", "))
	}
	return d.wait
}
