package failover

import (
	"fmt"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

var source = uuidOf(0)

func upTo(uuid string, last int) gtid.Set {
	set, _ := gtid.Parse(fmt.Sprintf("%s:1-%d", uuid, last))
	return set
}

// healthy is a cluster in sync, with db-0 as its primary.
func healthy(group bool, size int) *Snapshot {
	term := Term{Group: group, Members: size, FencingToken: member.FencingToken{Epoch: 1}, Source: source}
	var settings member.Settings
	var uuids []string
	for i := range size {
		settings.Peers = append(settings.Peers, fmt.Sprint("10.0.0.", i))
		uuids = append(uuids, uuidOf(i))
		if group || i > 0 {
			term.Voters = append(term.Voters, i)
		}
	}
	if group {
		term.Bootstrapped = true
		term.VotersAgreed = true
		settings.Voters = term.Voters
	} else {
		term.DesiredAcks = acksFor(size)
		term.Acks = acksFor(size)
		settings.Acks = acksFor(size)
	}
	s := &Snapshot{Term: term, Size: size, Automatic: true, Rolling: true, NextGroup: uuidOf(99)}
	for i := range size {
		state := member.State{
			Settings:     settings,
			FencingToken: term.FencingToken,
			Seeded:       true,
			Running:      true,
			Readable:     true,
			UUID:         uuids[i],
			Executed:     upTo(source, 10),
			Intent:       member.Following,
		}
		if i == 0 {
			state.Intent = member.Leading
			state.Writable = true
		} else if !group {
			state.Replica = member.Replica{Source: settings.Peers[0], Streaming: true}
		}
		if group {
			state.Group = member.Group{Name: source, State: member.Online, Quorum: true, Primary: uuids[0], Members: uuids, VotedFor: uuids[0]}
		}
		m := Member{State: state, Ordinal: i, Name: fmt.Sprint("db-", i), Address: settings.Peers[i], Exists: true, Responding: true}
		s.Members = append(s.Members, m)
	}
	return s
}

// summary has the reason, with ! if a person must decide, and then the steps.
func summary(plan Plan) string {
	reason := plan.Problem.Reason
	if plan.Problem.NeedsUser {
		reason += "!"
	}
	return reason + ": " + strings.Join(plan.Steps, "; ")
}

type change func(*Snapshot)

func restoring(s *Snapshot) {
	s.Term = s.Term.WithRestore(StagedRestore{ID: "r", Ordinal: 1})
	s.Members[1].Staged = "r"
}

// allFenced has every member fenced in the present epoch.
func allFenced(s *Snapshot) {
	for i := range s.Members {
		s.Members[i].FencingToken = s.Term.FencingToken
		s.Members[i].Intent = member.Idle
		s.Members[i].Writable = false
	}
}

func adopted(s *Snapshot) {
	s.Members[1].Staged = ""
	s.Members[1].Restored = "r"
}

// rewound has a member's GTIDs reset, which gives it a new UUID.
func rewound(ordinal int) change {
	return each(func(m *Member) {
		m.GTIDsReset = true
		m.UUID = uuidOf(60)
	}, ordinal)
}

func each(edit func(*Member), ordinals ...int) change {
	return func(s *Snapshot) {
		for _, i := range ordinals {
			edit(&s.Members[i])
		}
	}
}

func unresponsive(ordinals ...int) change {
	return each(func(m *Member) {
		m.State = member.State{}
		m.Responding = false
	}, ordinals...)
}

func disconnected(since time.Duration, ordinals ...int) change {
	return each(func(m *Member) {
		m.Replica.Streaming = false
		m.Replica.DisconnectedFor = since
	}, ordinals...)
}

// restarted is also how a fenced member looks.
func restarted(ordinals ...int) change {
	return each(func(m *Member) {
		m.Intent = member.Idle
		m.Writable = false
		m.Replica = member.Replica{}
		m.Group = member.Group{VotedFor: m.Group.VotedFor}
	}, ordinals...)
}

func has(set gtid.Set, ordinals ...int) change {
	return each(func(m *Member) { m.Executed = m.Executed.Union(set) }, ordinals...)
}

func asks(request Request, ordinal int) change {
	return each(func(m *Member) { m.Request = request }, ordinal)
}

func outdated(ordinals ...int) change {
	return each(func(m *Member) { m.Outdated = true }, ordinals...)
}

func runs(version string, ordinals ...int) change {
	return each(func(m *Member) { m.Version = version }, ordinals...)
}

func empty(ordinals ...int) change {
	return each(func(m *Member) {
		m.State = member.State{Running: true, UUID: uuidOf(50 + m.Ordinal), FencingToken: m.FencingToken}
	}, ordinals...)
}

func electing(s *Snapshot) { s.Term.Electing = true }

func switchingTo(ordinal int) change {
	return func(s *Snapshot) {
		s.Term.Electing = true
		s.Term.Successor = &ordinal
	}
}

func recordLost(s *Snapshot) { s.Term = UnknownTerm(s.Term.Group, s.Size) }

func manual(s *Snapshot) { s.Automatic = false }
