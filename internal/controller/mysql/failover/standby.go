package failover

import (
	"cmp"
	"slices"

	"berth.dev/berth/internal/instance/mysql/member"
)

// Each member of a standby follows the external source by itself. None acknowledges a write or depends on
// another, so there is nothing to fail over, and the first election is that of the promotion.

// ReasonSourceUnreachable is that of a standby whose source does not answer.
const ReasonSourceUnreachable = "SourceUnreachable"

// recoverLineage prevents a lost record from promoting a standby, or from having a promoted cluster follow again.
// It reports whether it has changed the term.
func (p *planner) recoverLineage() bool {
	withLineage := p.first(func(m *Member) bool { return m.Seeded && m.Followed != "" })
	promoted := p.first(func(m *Member) bool { return m.Seeded && m.Followed == p.Term.Followed && !m.Standby })
	switch {
	case p.Term.Primary == NoMember && p.Term.Followed == "" && withLineage != nil:
		p.changeTerm("note that the data came from an outside server").Lineage = withLineage.Lineage
	case p.Term.Standby && promoted != nil:
		p.changeTerm("note that " + promoted.Name + " has been promoted").Standby = false
	}
	return p.changesTerm()
}

func (p *planner) beginStandby() {
	term := p.changeTerm("follow the outside server")
	term.Lineage = member.Lineage{Followed: p.NextGroup, Standby: true}
	term.PromotionCandidates = nil
}

func (p *planner) planStandby() {
	if p.Term.Stopped || p.Term.Fresh {
		term := p.changeTerm("stand by")
		term.Stopped = false
		term.Fresh = false
	}
	for _, m := range p.inTerm() {
		if m.Terminating {
			p.reportMember(m, "PodStopping", "%s is stopping", m.Name)
		} else if m.Running {
			p.planStandbyMember(m)
		}
		p.updateSettings(m)
		// Only Reclone applies to a standby's member, so any other request is dropped at once.
		if m.Request != "" && (m.Request != Reclone || m.isEmpty()) {
			p.plan.HandledRequests = append(p.plan.HandledRequests, m.Ordinal)
		}
	}
	if target := cmp.Or(p.first(p.isInSync), p.first(p.isServing)); target != nil {
		p.plan.StandbyTarget = target.Ordinal
	}
	if p.Following.Promotion != "" {
		p.planPromotion()
	}
	p.resizeStandby()
	if p.Following.Promotion == "" {
		p.updateStandby()
	}
}

func (p *planner) isTracking(m *Member) bool {
	return m.hasData() && m.Intent == member.Tracking && p.isInTerm(m) && !m.Terminating
}

func (p *planner) isServing(m *Member) bool { return p.isTracking(m) && m.Readable }

// isInSync reports whether a member has only the external source's data, and is getting the rest.
func (p *planner) isInSync(m *Member) bool {
	return p.isServing(m) && m.Replica.Streaming && m.matchesSource()
}

// matchesSource reports whether a member reaches the external source, and has a sound copy of part of its history.
func (m *Member) matchesSource() bool {
	source := m.SourceStatus
	return source.Reachable && source.Extra.IsZero() && source.NonInnoDBTables == "" && m.LastError == ""
}

func (p *planner) planStandbyMember(m *Member) {
	source, sourceStatus := p.Following.Source, m.SourceStatus
	needsPurgedLogs := sourceStatus.Reachable && !m.Replica.Streaming && !m.Held().Contains(sourceStatus.Purged)
	// A member's data is given up unasked only if a peer has all of it.
	peerHasAll := p.has(func(other *Member) bool { return p.isInSync(other) && other.Executed.Contains(m.Executed) })
	switch {
	case !m.Seeded:
		p.cloneStandbyMember(m, "is empty")
	case m.Request == Reclone:
		p.cloneStandbyMember(m, "was asked to be replaced")
	case m.GTIDsReset:
		p.suggestReclone(m, ReasonErrant, "%s has had its GTIDs reset. To replace its data, run", m.Name)
	case m.Intent != member.Tracking || sourceStatus.ID != source.ID:
		p.send(m, member.Command{Verb: member.FollowExternal, ExternalSource: &source}, "have %s follow the outside server")
		p.reportMember(m, "Joining", "%s is not yet connected to the source%s", m.Name, causeSuffix(m.LastError))
	case source.Host == "":
		p.plan.MemberProblems[m.Ordinal] = p.Following.SourceProblem
	case sourceStatus.Error != "":
		p.reportMember(m, ReasonSourceUnreachable, "%s cannot ask %s: %s", m.Name, source.Host, sourceStatus.Error)
	case !sourceStatus.Extra.IsZero():
		p.suggestReclone(m, ReasonErrant, "%s has transactions that %s lacks (%s), and follows it again only once it has them. "+
			"To save them on the volume, and clone again, run", m.Name, source.Host, sourceStatus.Extra)
	case needsPurgedLogs && peerHasAll:
		p.cloneStandbyMember(m, "cannot catch up")
	case sourceStatus.NonInnoDBTables != "":
		p.suggestReclone(m, "TablesNotCloned", "%s has these tables empty, since a clone copies only InnoDB: %s. "+
			"Convert them on the source, and then, run", m.Name, sourceStatus.NonInnoDBTables)
	case needsPurgedLogs:
		p.suggestReclone(m, "SourceLogsPurged",
			"%s needs binary logs that %s has purged. To give up its data for a new clone, run", m.Name, source.Host)
	case m.Replica.Broken:
		p.suggestReclone(m, "ReplicationBroken", "%s cannot apply a transaction%s. To replace its data, run", m.Name, causeSuffix(m.LastError))
	case !m.Replica.Streaming || !sourceStatus.Reachable || m.LastError != "":
		p.reportMember(m, "Joining", "%s is not yet connected to the source%s", m.Name, causeSuffix(m.LastError))
	case sourceStatus.TablesWithoutKey != "":
		p.reportMember(m, "TablesWithoutKey",
			"a group cannot write to a table with no primary key: on the source, give one to %s", sourceStatus.TablesWithoutKey)
	default:
		p.reportLag(m)
	}
}

// cloneStandbyMember spares the external source where a peer can be the donor, and empties no member that nothing could fill again.
func (p *planner) cloneStandbyMember(m *Member, why string) {
	source := p.Following.Source
	command := member.Command{Verb: member.Clone, Server: m.UUID, Errant: m.SourceStatus.Extra, Forced: m.Request == Reclone}
	donor := p.donorFor(m)
	donorName := source.Host
	if donor != nil {
		donorName = donor.Name
		command.Source = donor.Address
	} else {
		command.Source = source.Host
		command.ExternalSource = &source
	}
	p.reportMember(m, "Cloning", "%s %s, and is to be cloned from %s%s", m.Name, why, donorName, causeSuffix(m.LastError))
	switch {
	case donor == nil && source.Host == "":
		p.plan.MemberProblems[m.Ordinal] = p.Following.SourceProblem
	case donor == nil && m.SourceStatus.Error != "":
		p.reportMember(m, ReasonSourceUnreachable, "%s keeps its data until %s answers: %s", m.Name, source.Host, m.SourceStatus.Error)
	case p.isUnderWay(member.Clone):
	case donor == nil && p.waitsForPeer(m):
	default:
		p.send(m, command, "clone %s from "+donorName)
	}
}

// donorFor returns a peer that is in sync, or any with data if the external source cannot be had. It is nil if there is none.
func (p *planner) donorFor(m *Member) *Member {
	if donor := p.first(func(other *Member) bool { return other != m && p.isInSync(other) }); donor != nil {
		return donor
	}
	return p.first(func(other *Member) bool {
		lacksSource := p.Following.Source.Host == "" || other.SourceStatus.Error != ""
		return other != m && p.isTracking(other) && lacksSource
	})
}

// waitsForPeer reports whether a member that has no donor should not clone the external source yet.
func (p *planner) waitsForPeer(m *Member) bool {
	if p.has(func(other *Member) bool { return other != m && other.mayBecomeDonor() }) {
		return true
	}
	awaitsClone := func(other *Member) bool { return other.isEmpty() && !other.Crashing }
	if m.Seeded {
		// Only one copy of the data is given up at a time.
		return m.SourceStatus.NonInnoDBTables == "" && p.has(awaitsClone)
	}
	// The first empty member clones the source. If a clone has left tables empty, the next would fare no better.
	return p.has(func(other *Member) bool {
		return other.SourceStatus.NonInnoDBTables != "" || (awaitsClone(other) && other.Ordinal < m.Ordinal)
	})
}

// mayBecomeDonor reports whether a member has data, and is connecting to the external source or has yet to try.
func (m *Member) mayBecomeDonor() bool {
	isConnecting := m.matchesSource() && m.Held().Contains(m.SourceStatus.Purged)
	hasNotTried := !m.SourceStatus.Reachable && m.SourceStatus.Error == ""
	return m.Seeded && !m.Crashing && !m.GTIDsReset && (isConnecting || hasNotTried)
}

func (p *planner) resizeStandby() {
	leaving := p.leaving()
	// The standby may shrink if a member that stays has, or is getting, all that the leaving ones have.
	coversLeaving := func(m *Member) bool {
		mayHaveMore := func(other *Member) bool { return !other.Running || !m.Held().Contains(other.Held()) }
		return p.isStaying(m) && (p.isInSync(m) || (m.Running && !slices.ContainsFunc(leaving, mayHaveMore)))
	}
	switch {
	case p.changesTerm():
	case p.Term.Members < p.Size:
		p.changeTerm("add pods").Members = p.Size
	case p.Term.Members > p.Size && p.has(coversLeaving):
		p.changeTerm("remove pods").Members = p.Size
	case len(leaving) > 0 && p.worstMemberProblem().Reason == "":
		p.report("Scaling", "%s must stop", names(leaving))
	}
}

// updateStandby does not wait for a source that is unreachable.
func (p *planner) updateStandby() {
	if p.isIdle() && !p.has(func(m *Member) bool { return p.isStaying(m) && !p.isServing(m) }) {
		p.replaceOutdated(nil)
	}
}
