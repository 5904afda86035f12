// Package assign decides which claim gets which server. It does no I/O.
package assign

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// The reasons for which a claim has no server.
const (
	ReasonNoMatch         = "NoServerMatches"
	ReasonNoneFree        = "NoServerFree"
	ReasonServerNotFound  = "ServerNotFound"
	ReasonServerMismatch  = "ServerDoesNotMatch"
	ReasonServerNotFree   = "ServerNotFree"
	ReasonInvalidSelector = "InvalidSelector"
)

// Step is what to do for one claim: give it Server, or else tell it why it must Wait.
type Step struct {
	Claim  *metalv1.ServerClaim
	Server *metalv1.Server
	Wait   status.Outcome
}

// Plan returns a step for each claim that is not done binding, oldest first. No
// server may have been read before the version that an intent names.
func Plan(byName map[string]*metalv1.Server, claims []*metalv1.ServerClaim) []Step {
	steps := unfinished(claims, byName)
	if len(steps) == 0 {
		return nil
	}
	p := &planner{pool: newPool(byName), byName: byName, byClaim: map[types.NamespacedName][]*metalv1.Server{}}
	for _, server := range p.servers {
		if ref := server.Spec.ServerClaimRef; ref != nil {
			key := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
			p.byClaim[key] = append(p.byClaim[key], server)
		}
	}
	for i := range steps {
		p.resume(&steps[i])
	}
	short := map[*Step]*demand{}
	for i := range steps {
		if step := &steps[i]; step.Server == nil && step.Wait.Reason == "" {
			if d := p.choose(step); d != nil {
				short[step] = d
			}
		}
	}
	for step, d := range short {
		step.Wait = p.shortage(step.Claim, d)
	}
	return steps
}

func unfinished(claims []*metalv1.ServerClaim, servers map[string]*metalv1.Server) []Step {
	var steps []Step
	for _, claim := range claims {
		_, intends := IntentOf(claim)
		done := !intends && claim.Spec.ServerRef != nil && Holds(claim, servers[claim.Spec.ServerRef.Name])
		if !done && claim.DeletionTimestamp == nil && metalv1.OperationOf(claim) != metalv1.OperationIgnore {
			steps = append(steps, Step{Claim: claim})
		}
	}
	slices.SortFunc(steps, func(a, b Step) int { return compareTurns(a.Claim, b.Claim) })
	return steps
}

// compareTurns puts the oldest first. Creation times are whole seconds, and among
// equals the choosier claim goes first, so that one batch of claims fits if it can.
func compareTurns(a, b *metalv1.ServerClaim) int {
	if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
		return order
	}
	return cmp.Or(breadth(a)-breadth(b), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

func breadth(claim *metalv1.ServerClaim) int {
	switch {
	case claim.Spec.ServerRef != nil:
		return 0
	case claim.Spec.ServerSelector != nil:
		return 1
	}
	return 2
}

type planner struct {
	*pool

	byName  map[string]*metalv1.Server
	byClaim map[types.NamespacedName][]*metalv1.Server
}

// resume goes on with a binding that was begun, before anything new is handed out.
func (p *planner) resume(step *Step) {
	claim := step.Claim
	for _, server := range p.byClaim[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] {
		switch {
		case !Refers(server, claim):
		case claim.Spec.ServerRef == nil || claim.Spec.ServerRef.Name == server.Name:
			step.Server, step.Wait = server, status.Outcome{}
			return
		default:
			step.Wait = status.Waiting(ReasonServerNotFree, "%s was reserved for it before serverRef was set, and must be given back first", server.Name)
		}
	}
	if intent, found := IntentOf(claim); found && step.Wait.Reason == "" {
		// Several claims may intend one server. The write decides between them.
		if server := p.byName[intent.Server]; server != nil && IntentFor(server) == intent && server.Spec.ServerClaimRef == nil {
			step.Server, p.taken[server] = server, true
		}
	}
}

// choose finds the claim a server or a reason. It returns a demand whose shortage is still to be worded.
func (p *planner) choose(step *Step) *demand {
	claim := step.Claim
	selector, err := selectorOf(claim)
	switch {
	case err != nil:
		step.Wait = status.Stalled(ReasonInvalidSelector, "serverSelector is not valid: %v; it cannot be edited, so make a new claim", err)
	case claim.Spec.ServerRef != nil:
		step.Server, step.Wait = p.named(claim, selector)
	default:
		d := p.demandOf(claim, selector)
		step.Server = p.first(claim, d)
		if step.Server == nil {
			return d
		}
	}
	if step.Server != nil {
		p.taken[step.Server] = true
	}
	return nil
}

func (p *planner) named(claim *metalv1.ServerClaim, selector labels.Selector) (*metalv1.Server, status.Outcome) {
	name := claim.Spec.ServerRef.Name
	server := p.byName[name]
	if server == nil {
		return nil, status.Waiting(ReasonServerNotFound, "server %s does not exist", name)
	}
	if !selector.Matches(labels.Set(server.Labels)) {
		return nil, status.Waiting(ReasonServerMismatch, "server %s %s", name, describe(Mismatched, claim, server))
	}
	if found := p.obstacle(claim, server); found != NoObstacle {
		return nil, status.Waiting(ReasonServerNotFree, "server %s %s", name, describe(found, claim, server))
	}
	return server, status.Outcome{}
}
