// Package assign decides which claim gets which server. It does no I/O.
package assign

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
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
	// Erase is a server that the waiting claim could have, but for another namespace's data.
	Erase *metalv1.Server
}

func (s *Step) isDecided() bool { return s.Server != nil || s.Wait != (status.Outcome{}) }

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
	unserved := map[*Step]*candidates{}
	for i := range steps {
		step := &steps[i]
		if step.isDecided() {
			continue
		}
		if exhausted := p.choose(step); exhausted != nil {
			unserved[step] = exhausted
		}
	}
	// The reasons come last, so that they count the servers which later claims took.
	for _, step := range kube.Pointers(steps) {
		exhausted := unserved[step]
		if exhausted == nil {
			continue
		}
		step.Erase = p.chooseErase(step.Claim, exhausted)
		if !step.isDecided() {
			step.Wait = p.whyNoneFree(step.Claim, exhausted)
		}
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
	slices.SortFunc(steps, func(a, b Step) int { return compareQueueOrder(a.Claim, b.Claim) })
	return steps
}

// compareQueueOrder puts the oldest first. Creation times are whole seconds, and among
// equals the more specific claim goes first, so that one batch of claims fits if it can.
func compareQueueOrder(a, b *metalv1.ServerClaim) int {
	if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
		return order
	}
	return cmp.Or(breadth(a)-breadth(b), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// breadth is lowest for a claim that names its server, and highest for one that takes any.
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
			step.Server = server
			step.Wait = status.Outcome{}
			return
		default:
			step.Wait = status.Waiting(ReasonServerNotFree,
				"%s was reserved for it before serverRef was set, and must be given back first", server.Name)
		}
	}
	if intent, found := IntentOf(claim); found && !step.isDecided() {
		// Several claims may intend one server. The write decides between them.
		if server := p.byName[intent.Server]; server != nil && IntentFor(server) == intent && server.Spec.ServerClaimRef == nil {
			p.resumeIntent(step, server)
		}
	}
}

// resumeIntent checks the server again, since whoever may write the claim can write its intent.
// The claim gets no other meanwhile, because a controller that is slow may still reserve this one.
func (p *planner) resumeIntent(step *Step, server *metalv1.Server) {
	if filter(step.Claim, server) != Accepted {
		step.Wait = status.Waiting(ReasonServerNotFree, "it may not have the server in its annotation %s: remove that", IntentAnnotation)
		return
	}
	step.Server = server
	p.taken[server] = true
}

// choose finds the claim a server or a reason. If none of its candidates is free, it returns them, and the reason may be left open.
func (p *planner) choose(step *Step) *candidates {
	claim := step.Claim
	selector, err := selectorOf(claim)
	switch {
	case err != nil:
		step.Wait = status.Stalled(ReasonInvalidSelector, "serverSelector is not valid: %v; it cannot be edited, so make a new claim", err)
	case claim.Spec.ServerRef != nil:
		step.Server, step.Wait = p.named(claim, selector)
		if step.Wait.Reason == ReasonServerNotFree {
			return &candidates{matching: []*metalv1.Server{p.byName[claim.Spec.ServerRef.Name]}}
		}
	default:
		matches := p.candidatesFor(claim, selector)
		step.Server = p.firstFree(claim, matches)
		if step.Server == nil {
			return matches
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
	switch rejection, holder := p.filter(claim, server), server.Spec.ServerClaimRef; {
	case rejection == Accepted:
		return server, status.Outcome{}
	case rejection == Reserved && holder != nil && holder.Namespace != claim.Namespace:
		// Whoever reads the claim may have no right to know whose.
		return nil, status.Waiting(ReasonServerNotFree, "server %s is reserved for a claim of another namespace", name)
	default:
		return nil, status.Waiting(ReasonServerNotFree, "server %s %s", name, describe(rejection, claim, server))
	}
}
