package failover

import (
	"cmp"
	"fmt"
	"slices"

	"berth.dev/berth/internal/instance/mysql/member"
)

// Each member of a standby follows the outside server by itself. None acknowledges a write or depends on
// another, so there is nothing to fail over, and the first election is that of the promotion.

// Following is what the spec says of an outside server.
type Following struct {
	// Asked says that the spec names one.
	Asked   bool
	Outside member.ExternalSource
	// Lack is why Outside has no host.
	Lack      Finding
	Promotion Promotion
}

// ReasonSourceAway is that of a standby whose source does not answer.
const ReasonSourceAway = "SourceUnreachable"

// recallLineage keeps a lost record from promoting a standby, or from having a promoted cluster follow again.
func (p *planner) recallLineage() bool {
	heir := p.first(func(m *Member) bool { return m.Seeded && m.Followed != "" })
	promoted := p.first(func(m *Member) bool { return m.Seeded && m.Lineage == member.Lineage{Followed: p.Term.Followed} })
	switch {
	case p.Term.Primary == Nobody && p.Term.Followed == "" && heir != nil:
		p.record("note that the data came from an outside server", func(t *Term) { t.Lineage = heir.Lineage })
	case p.Term.Standby && promoted != nil:
		p.record("note that "+promoted.Name+" has been promoted", func(t *Term) { t.Standby = false })
	}
	return p.Record != nil
}

func (p *planner) beginStandby() {
	p.record("follow the outside server", func(t *Term) {
		t.Lineage, t.Promoting = member.Lineage{Followed: p.NextGroup, Standby: true}, nil
	})
}

func (p *planner) standBy() {
	if p.Term.Stopped || p.Term.Fresh {
		p.record("stand by", func(t *Term) { t.Stopped, t.Fresh = false, false })
	}
	members := p.all()[:p.Term.Members]
	for _, m := range members {
		if m.Terminating {
			p.note(m, "PodStopping", "%s is stopping", m.Name)
		} else if m.Running {
			p.tendStandby(m)
		}
		if m.Running && m.Seeded && !m.Equal(p.settings()) {
			p.send(m, member.Command{Verb: member.Configure}, "tell %s of its peers")
		}
		if m.Request != "" && (m.Request != Reclone || (m.Seen && !m.Seeded)) {
			p.Answered = append(p.Answered, m.Ordinal)
		}
	}
	if front := cmp.Or(p.first(p.isInStep), p.first(p.isServing)); front != nil {
		p.Front = front.Ordinal
	}
	if p.Following.Promotion != "" {
		p.promote()
	}
	p.resizeStandby()
	if p.Following.Promotion == "" {
		p.updateStandby()
	}
}

func (p *planner) isTracking(m *Member) bool {
	return m.hasData() && m.Intent == member.Tracking && m.Ordinal < p.Term.Members && !m.Terminating
}

func (p *planner) isServing(m *Member) bool { return p.isTracking(m) && m.Readable }

// isInStep reports whether a member has only the outside server's data, and is getting the rest.
func (p *planner) isInStep(m *Member) bool {
	return p.isServing(m) && m.Replica.Streaming && m.SourceStatus.Reachable && m.SourceStatus.Extra.IsZero() && m.SourceStatus.NonInnoDBTables == "" && m.Fault == ""
}

func (p *planner) tendStandby(m *Member) {
	outside, sight := p.Following.Outside, m.SourceStatus
	ask := func(reason, format string, args ...any) {
		p.Notes[m.Ordinal] = Finding{reason, m.Name + " " + fmt.Sprintf(format, args...) + ", run: " + howTo(m, Reclone), true}
	}
	// Only a peer that has all of a member's data is a reason to give that up unasked.
	better := p.first(func(other *Member) bool { return p.isInStep(other) && other.Executed.Contains(m.Executed) })
	isStranded := sight.Reachable && !m.Replica.Streaming && !m.Held().Contains(sight.Purged)
	switch {
	case !m.Seeded:
		p.copyInto(m, "is empty")
	case m.Request == Reclone:
		p.copyInto(m, "was asked to be replaced")
	case m.Rewound:
		ask(ReasonErrant, "has had its GTIDs reset. To replace its data")
	case m.Intent != member.Tracking || sight.ID != outside.ID:
		p.send(m, member.Command{Verb: member.Track, ExternalSource: &outside}, "have %s follow the outside server")
		p.note(m, "Joining", "%s is not yet connected to the source%s", m.Name, because(m.Fault))
	case outside.Host == "":
		p.Notes[m.Ordinal] = p.Following.Lack
	case sight.Error != "":
		p.note(m, ReasonSourceAway, "%s cannot ask %s: %s", m.Name, outside.Host, sight.Error)
	case !sight.Extra.IsZero():
		ask(ReasonErrant, "has transactions that %s lacks (%s), and follows it again only once it has them. To save them on the volume, and clone again", outside.Host, sight.Extra)
	case better != nil && isStranded:
		p.copyInto(m, "cannot catch up")
	case sight.NonInnoDBTables != "":
		ask("TablesNotCloned", "has these tables empty, since a clone copies only InnoDB: %s. Convert them on the source, and then", sight.NonInnoDBTables)
	case isStranded:
		ask("SourceLogsPurged", "needs binary logs that %s has purged. To give up its data for a new clone", outside.Host)
	case m.Replica.Broken:
		ask("ReplicationBroken", "cannot apply a transaction%s. To replace its data", because(m.Fault))
	case !m.Replica.Streaming || !sight.Reachable || m.Fault != "":
		p.note(m, "Joining", "%s is not yet connected to the source%s", m.Name, because(m.Fault))
	case sight.TablesWithoutKey != "":
		p.note(m, "TablesWithoutKey", "a group cannot write to a table with no primary key: on the source, give one to %s", sight.TablesWithoutKey)
	default:
		p.noteLag(m)
	}
}

// copyInto spares the outside server where a peer can serve, and empties no member that nothing could fill again.
func (p *planner) copyInto(m *Member, why string) {
	outside := p.Following.Outside
	donor := p.first(func(other *Member) bool { return other != m && p.isInStep(other) })
	if donor == nil {
		donor = p.first(func(other *Member) bool {
			return other != m && p.isTracking(other) && (outside.Host == "" || other.SourceStatus.Error != "")
		})
	}
	isComing := func(other *Member) bool {
		isConnecting := other.SourceStatus.Reachable && other.SourceStatus.Extra.IsZero() && other.SourceStatus.NonInnoDBTables == "" && other.Held().Contains(other.SourceStatus.Purged) && other.Fault == ""
		return other != m && other.Seeded && !other.Crashing && !other.Rewound && (isConnecting || (!other.SourceStatus.Reachable && other.SourceStatus.Error == ""))
	}
	isEmpty := func(other *Member) bool { return other.Seen && !other.Seeded && !other.Crashing }
	command, from := member.Command{Verb: member.Clone, Server: m.UUID, Tail: m.SourceStatus.Extra, Asked: m.Request == Reclone}, outside.Host
	command.Source, command.ExternalSource = outside.Host, &outside
	if donor != nil {
		command.Source, command.ExternalSource, from = donor.Address, nil, donor.Name
	}
	p.note(m, "Cloning", "%s %s, and is to be cloned from %s%s", m.Name, why, from, because(m.Fault))
	switch {
	case donor == nil && outside.Host == "":
		p.Notes[m.Ordinal] = p.Following.Lack
	case donor == nil && m.SourceStatus.Error != "":
		p.note(m, ReasonSourceAway, "%s keeps its data until %s answers: %s", m.Name, outside.Host, m.SourceStatus.Error)
	case p.isAnyone(member.Clone) || (donor == nil && p.first(isComing) != nil):
	case donor == nil && !m.Seeded && p.first(func(other *Member) bool {
		return other.SourceStatus.NonInnoDBTables != "" || (isEmpty(other) && other.Ordinal < m.Ordinal)
	}) != nil:
		// Its clone would fare no better than the other's.
	case donor == nil && m.Seeded && m.SourceStatus.NonInnoDBTables == "" && p.first(isEmpty) != nil:
		// One copy is given up at a time.
	default:
		p.send(m, command, "clone %s from "+from)
	}
}

func (p *planner) resizeStandby() {
	switch leaving := p.where(func(m *Member) bool { return m.Exists && m.Ordinal >= p.Size }); {
	case p.Record != nil:
	case p.Term.Members < p.Size:
		p.record("add pods", func(t *Term) { t.Members = p.Size })
	case p.Term.Members > p.Size && p.first(func(m *Member) bool {
		return m.Ordinal < p.Size && (p.isInStep(m) || (m.Running && !slices.ContainsFunc(leaving, func(other *Member) bool { return !other.Running || !m.Held().Contains(other.Held()) })))
	}) != nil:
		p.record("remove pods", func(t *Term) { t.Members = p.Size })
	case len(leaving) > 0 && p.worstNote().Reason == "":
		p.find("Scaling", "%s must stop", names(leaving))
	}
}

// updateStandby does not wait for a source that is away.
func (p *planner) updateStandby() {
	if p.Record == nil && len(p.Commands) == 0 && p.first(func(m *Member) bool { return m.Ordinal < p.Size && !p.isServing(m) }) == nil {
		p.replaceOutdated(nil)
	}
}
