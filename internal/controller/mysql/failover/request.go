package failover

import (
	"fmt"
)

// RequestAnnotation on a pod carries a Request. berth removes it once it is handled.
const RequestAnnotation = "berth.dev/request"

// Request is what a person asks for one member.
type Request string

// The requests.
const (
	// Promote makes it the primary, if that loses nothing.
	Promote Request = "promote"
	// ForcePromote does so even if acknowledged writes may be lost.
	ForcePromote Request = "force-promote"
	// Reclone replaces its data with the primary's.
	Reclone Request = "reclone"
)

// IsKnown reports whether it is one of the requests.
func (r Request) IsKnown() bool { return r.IsPromotion() || r == Reclone }

// IsPromotion reports whether it asks that the member becomes the primary.
func (r Request) IsPromotion() bool { return r == Promote || r == ForcePromote }

// Precondition tells a user whose request was dropped when it would apply.
func (r Request) Precondition() string {
	switch r {
	case Promote:
		return "only a member that is in step with a primary, and stays, can be promoted; for a standby, run berth promote"
	case ForcePromote:
		return "the cluster has a primary, so use promote; or it is a standby, so run berth promote"
	case Reclone:
		return "the primary cannot be cloned, so promote another member first"
	}
	return "give promote, force-promote or reclone"
}

// requestCommand is what a user runs to make a request.
func requestCommand(m *Member, request Request) string {
	return fmt.Sprintf("kubectl annotate pod %s %s=%s", m.Name, RequestAnnotation, request)
}

func (p *planner) isPromotionRequested() bool {
	return p.has(func(m *Member) bool { return m.Request.IsPromotion() })
}

// isRequestHandled is also true of a request that does not apply, which must not stay and take effect at a later failure.
func (p *planner) isRequestHandled(m, primary *Member) bool {
	switch m.Request {
	case Promote:
		return m == primary || p.plan.MemberProblems[m.Ordinal].NeedsUser || m.Ordinal >= p.Size
	case ForcePromote:
		return primary.Writable
	case Reclone:
		return m == primary || m.isEmpty()
	}
	return m.Request != ""
}
