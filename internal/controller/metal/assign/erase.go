package assign

import (
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
)

// chooseErase returns a server to erase for a claim that none of its candidates is free for, or nil.
// Each waiting claim first counts on an erase that is under way, so no more drives are erased than claims need.
func (p *pool) chooseErase(claim *metalv1.ServerClaim, c *candidates) *metalv1.Server {
	isOnItsWay := func(server *metalv1.Server) bool {
		isFreeAfter := server.Spec.ServerClaimRef == nil || server.Spec.ErasePolicy == metalv1.EraseBetweenClaims
		return server.Status.State == metalv1.ServerErasing && isFreeAfter && filterByRules(claim, server) == Accepted
	}
	if p.promise(c.matching, &c.nextErasing, isOnItsWay) != nil {
		return nil
	}
	return p.promise(c.matching, &c.nextToErase, func(server *metalv1.Server) bool {
		return server.Status.State == metalv1.ServerAvailable && p.filter(claim, server) == Unerased && lifecycle.MayEraseUnasked(server)
	})
}

// promise returns the first server from next on that fits, and that no other claim counts on. It moves next past those that do not.
func (p *pool) promise(servers []*metalv1.Server, next *int, fits func(*metalv1.Server) bool) *metalv1.Server {
	for ; *next < len(servers); *next++ {
		if server := servers[*next]; !p.promised[server] && fits(server) {
			p.promised[server] = true
			return server
		}
	}
	return nil
}
