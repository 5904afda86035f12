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
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/status"
)

// pool hands out servers in name order, in time that grows with servers plus
// claims, not with their product.
type pool struct {
	servers []*metalv1.Server
	byLabel map[label][]*metalv1.Server
	taken   map[*metalv1.Server]bool
	// promised has the servers that waiting claims count on, once they are erased.
	promised  map[*metalv1.Server]bool
	byRequest map[string]*candidates
	// byNamespace is set if any server is kept for certain namespaces.
	byNamespace bool
}

type label struct{ key, value string }

// candidates are the servers that match a selector. The claims for which the same servers will do share them.
type candidates struct {
	matching []*metalv1.Server
	// next is the first of them that may still be free.
	next int
	// nextErasing and nextToErase are the first that a waiting claim may still count on.
	nextErasing, nextToErase int
	wait                     status.Outcome
}

func newPool(servers map[string]*metalv1.Server) *pool {
	p := &pool{
		servers:   slices.SortedFunc(maps.Values(servers), func(a, b *metalv1.Server) int { return strings.Compare(a.Name, b.Name) }),
		byLabel:   map[label][]*metalv1.Server{},
		taken:     map[*metalv1.Server]bool{},
		promised:  map[*metalv1.Server]bool{},
		byRequest: map[string]*candidates{},
	}
	for _, server := range p.servers {
		isKept := metav1.HasAnnotation(server.ObjectMeta, metalv1.NamespacesAnnotation) || lifecycle.IsKeptForLastUser(server)
		p.byNamespace = p.byNamespace || isKept
		for key, value := range server.Labels {
			p.byLabel[label{key, value}] = append(p.byLabel[label{key, value}], server)
		}
	}
	return p
}

func (p *pool) filter(claim *metalv1.ServerClaim, server *metalv1.Server) Rejection {
	if p.taken[server] {
		return Reserved
	}
	return filter(claim, server)
}

func (p *pool) candidatesFor(claim *metalv1.ServerClaim, selector labels.Selector) *candidates {
	key := fmt.Sprintf("%s %q", selector, claim.Spec.Tolerations)
	if p.byNamespace {
		key += claim.Namespace
	}
	if p.byRequest[key] == nil {
		c := &candidates{}
		for _, server := range p.shortlist(selector) {
			if selector.Matches(labels.Set(server.Labels)) {
				c.matching = append(c.matching, server)
			}
		}
		p.byRequest[key] = c
	}
	return p.byRequest[key]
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

// firstFree returns the first free server that the claim may have.
func (p *pool) firstFree(claim *metalv1.ServerClaim, c *candidates) *metalv1.Server {
	for ; c.next < len(c.matching); c.next++ {
		if server := c.matching[c.next]; p.filter(claim, server) == Accepted {
			return server
		}
	}
	return nil
}

// whyNoneFree says why none of the candidates is free. Call it once all servers are handed out.
func (p *pool) whyNoneFree(claim *metalv1.ServerClaim, c *candidates) status.Outcome {
	switch {
	case len(p.servers) == 0:
		return status.Waiting(ReasonNoMatch, "there are no servers")
	case len(c.matching) == 0:
		return status.Waiting(ReasonNoMatch, "0 match: no server has the labels of serverSelector")
	case c.wait.Reason == "":
		counts := map[Rejection]int{}
		for _, server := range c.matching {
			counts[p.filter(claim, server)]++
		}
		var parts []string
		for _, rejection := range rejectionOrder {
			if counts[rejection] > 0 {
				parts = append(parts, fmt.Sprintf("%d %s", counts[rejection], rejection))
			}
		}
		c.wait = status.Waiting(ReasonNoneFree, "%d match: %s", len(c.matching), strings.Join(parts, ", "))
		if counts[OthersData] > 0 {
			c.wait.Message += "; to free one that is kept, " + lifecycle.HowToRelease
		}
	}
	return c.wait
}
