package failover

import (
	"strings"
	"testing"
	"time"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

var followed = uuidOf(77)

// standby is a cluster of three that has all ten transactions of a source which is quiet.
func standby(group bool) *Snapshot {
	s := healthy(group, 3)
	s.Term = UnknownTerm(group, 3)
	s.Term.Lineage = member.Lineage{Followed: "f", Standby: true}
	s.Following = Following{Enabled: true, Source: member.ExternalSource{ID: "1", Host: "old"}}
	all := upTo(followed, 10)
	each(func(m *Member) {
		m.State = member.State{
			Settings:     member.Settings{Peers: m.Peers},
			FencingToken: s.Term.FencingToken,
			Lineage:      s.Term.Lineage,
			Seeded:       true,
			Running:      true,
			Readable:     true,
			UUID:         m.UUID,
			Intent:       member.Tracking,
			Executed:     all,
			Replica:      member.Replica{Streaming: true},
			SourceStatus: member.SourceStatus{
				ID:           "1",
				Reachable:    true,
				Receiving:    true,
				First:        all,
				Executed:     all,
				Checked:      all,
				UnchangedFor: time.Minute,
			},
		}
	}, 0, 1, 2)(s)
	return s
}

func sees(edit func(*member.SourceStatus), ordinals ...int) change {
	return each(func(m *Member) { edit(&m.SourceStatus) }, ordinals...)
}

func promoted(how perconav1.Promotion) change {
	return func(s *Snapshot) { s.Following.Promotion = how }
}

// decided stores the next term, as the controller would.
func decided(s *Snapshot) { s.Term = *Decide(*s).NewTerm }

func TestStandby(t *testing.T) {
	all := []int{0, 1, 2}
	cutOff := func(ordinals ...int) change {
		return each(func(m *Member) { m.Replica.Streaming, m.SourceStatus.Receiving = false, false }, ordinals...)
	}
	gone := func(s *Snapshot) {
		cutOff(all...)(s)
		sees(func(v *member.SourceStatus) { v.Reachable, v.Error = false, "it does not answer" }, all...)(s)
	}
	behindPurgedLogs := func(ordinals ...int) change {
		return func(s *Snapshot) {
			cutOff(ordinals...)(s)
			sees(func(v *member.SourceStatus) { v.Executed, v.Purged = upTo(followed, 20), upTo(followed, 15) }, ordinals...)(s)
		}
	}
	fenced := func(s *Snapshot) {
		each(func(m *Member) {
			m.SourceStatus = member.SourceStatus{}
			m.Replica = member.Replica{}
			m.Received = gtid.Set{}
		}, all...)(s)
		allFenced(s)
	}
	resized := func(size int) change { return func(s *Snapshot) { s.Size = size } }
	lost := func(s *Snapshot) { s.Term = UnknownTerm(s.Term.Group, 3) }
	busy := sees(func(v *member.SourceStatus) { v.UnchangedFor, v.Executed = 0, upTo(followed, 12) }, all...)
	withEmptyTables := func(ordinals ...int) change {
		return sees(func(v *member.SourceStatus) { v.NonInnoDBTables = "a.b" }, ordinals...)
	}
	errant := func(s *Snapshot) {
		has(upTo(uuidOf(0), 50), 0)(s)
		sees(func(v *member.SourceStatus) { v.Extra = upTo(uuidOf(0), 50) }, 0)(s)
	}
	for name, c := range map[string]struct {
		changes []change
		want    string
	}{
		"in step": {
			want: ": ",
		},
		"a new cluster is not seeded": {
			changes: []change{lost, empty(all...)},
			want:    ": follow the outside server",
		},
		"one member clones the source": {
			changes: []change{empty(all...)},
			want:    "Cloning: clone db-0 from old",
		},
		"the next waits for it": {
			changes: []change{empty(1, 2), restarted(0), sees(func(v *member.SourceStatus) { *v = member.SourceStatus{} }, 0)},
			want:    "Joining: have db-0 follow the outside server",
		},
		"and clones it": {
			changes: []change{empty(1, 2)},
			want:    "Cloning: clone db-1 from db-0",
		},
		"a member that is lost": {
			changes: []change{unresponsive(0)},
			want:    "MemberAbsent: ",
		},
		"a source that is gone": {
			changes: []change{gone},
			want:    "SourceUnreachable: ",
		},
		"holds up no update": {
			changes: []change{gone, outdated(2)},
			want:    "Updating: replace the pod db-2",
		},
		"nor a new member": {
			changes: []change{gone, empty(2)},
			want:    "SourceUnreachable: clone db-2 from db-0",
		},
		"it grows": {
			changes: []change{resized(5)},
			want:    ": add pods",
		},
		"it shrinks": {
			changes: []change{gone, resized(1)},
			want:    "SourceUnreachable: remove pods",
		},
		"but not past the only complete copy": {
			changes: []change{gone, has(upTo(followed, 11), 2), resized(1)},
			want:    "SourceUnreachable: ",
		},
		"it resumes after a pause": {
			changes: []change{func(s *Snapshot) { s.Term.Stopped = true }},
			want:    ": stand by",
		},
		"purged logs, with a peer ahead": {
			changes: []change{behindPurgedLogs(0)},
			want:    "Cloning: clone db-0 from db-1",
		},
		"purged logs for all": {
			changes: []change{behindPurgedLogs(all...)},
			want:    "SourceLogsPurged!: ",
		},
		"the same, asked": {
			changes: []change{behindPurgedLogs(all...), asks(Reclone, 1)},
			want:    "SourceLogsPurged!: clone db-1 from old",
		},
		"but one copy at a time": {
			changes: []change{behindPurgedLogs(all...), asks(Reclone, 1), empty(0), each(func(m *Member) { m.Running = false }, 0)},
			want:    "SourceLogsPurged!: ",
		},
		"a member that the source lacks": {
			changes: []change{errant},
			want:    "ErrantTransactions!: ",
		},
		"tables that were not cloned": {
			changes: []change{withEmptyTables(0), empty(1, 2)},
			want:    "TablesNotCloned!: ",
		},
		"the same from a peer": {
			changes: []change{withEmptyTables(2)},
			want:    "TablesNotCloned!: ",
		},
		"a lost record promotes nothing": {
			changes: []change{lost, restarted(all...), decided},
			want:    "Joining: have db-0 follow the outside server; have db-1 follow the outside server; have db-2 follow the outside server",
		},
		"a record from before a promotion": {
			changes: []change{each(func(m *Member) { m.Standby = false }, 1)},
			want:    ": note that db-1 has been promoted",
		},
		"a pod's request promotes nothing": {
			changes: []change{asks(ForcePromote, 1)},
			want:    ": ",
		},
		"a promotion": {
			changes: []change{promoted("true")},
			want:    "Promoting: promote the standby",
		},
		"a misspelt one": {
			changes: []change{promoted("yes")},
			want:    "InvalidPromotion!: ",
		},
		"it waits for a look after it": {
			changes: []change{promoted("true"), func(s *Snapshot) { s.Following.Source.ID = "2" }, unresponsive(1, 2)},
			want:    "PromotionWaits: have db-0 follow the outside server",
		},
		"for the writes to end": {
			changes: []change{promoted("true"), busy},
			want:    "PromotionWaits: ",
		},
		"though it keeps up with them": {
			changes: []change{promoted("true"), sees(func(v *member.SourceStatus) { v.UnchangedFor = time.Second }, all...)},
			want:    "PromotionWaits: ",
		},
		"which one member has seen": {
			changes: []change{promoted("true"), sees(func(v *member.SourceStatus) { v.UnchangedFor, v.Executed = 0, upTo(followed, 11) }, 2)},
			want:    "PromotionWaits: ",
		},
		"unless they are given up": {
			changes: []change{promoted("ignore-new-writes"), busy},
			want:    "Promoting: promote the standby",
		},
		"for the last of them": {
			changes: []change{promoted("true"), sees(func(v *member.SourceStatus) { v.Executed = upTo(followed, 11) }, all...)},
			want:    "PromotionWaits: ",
		},
		"for a source that is gone": {
			changes: []change{promoted("true"), gone},
			want:    "PromotionWaits: ",
		},
		"and for empty tables": {
			changes: []change{promoted("true"), withEmptyTables(all...)},
			want:    "PromotionWaits: ",
		},
		"but for no absent member": {
			changes: []change{promoted("true"), decided, fenced, unresponsive(0)},
			want:    "Promoting: make db-1 the primary",
		},
		"it fences before it chooses": {
			changes: []change{promoted("true"), decided},
			want:    "Fencing: fence db-0; fence db-1; fence db-2",
		},
		"takes what came meanwhile": {
			changes: []change{promoted("true"), decided, fenced, has(upTo(followed, 11), 2)},
			want:    "Promoting: make db-2 the primary",
		},
		"and no errant member": {
			changes: []change{errant, promoted("true"), decided, fenced},
			want:    "Promoting: make db-1 the primary",
		},
		"force waits for receivers to stop": {
			changes: []change{promoted("force"), cutOff(0, 1)},
			want:    "PromotionWaits: ",
		},
		"for a member that has just missed a call": {
			changes: []change{promoted("force"), gone, unresponsive(2)},
			want:    "PromotionWaits: ",
		},
		"but not for ever": {
			changes: []change{promoted("force"), gone, unresponsive(2), each(func(m *Member) { m.UnresponsiveFor = time.Minute }, 2)},
			want:    "Promoting: promote the standby",
		},
		"and for what was received": {
			changes: []change{promoted("force"), gone, each(func(m *Member) { m.Received = upTo(followed, 11) }, 2)},
			want:    "PromotionWaits: ",
		},
		"and takes who got furthest": {
			changes: []change{promoted("force"), gone, errant, has(upTo(followed, 11), 2), decided, fenced},
			want:    "Promoting: make db-2 the primary",
		},
		"never an empty cluster": {
			changes: []change{promoted("force"), empty(all...), func(s *Snapshot) { s.Following.Source.Host = "" }},
			want:    "PromotionWaits: ",
		},
	} {
		for _, group := range []bool{false, true} {
			s := standby(group)
			for _, change := range c.changes {
				change(s)
			}
			plan := Decide(*s)
			if got := summary(plan); got != c.want {
				t.Errorf("%s:\ngot  %s (%s)\nwant %s", name, got, plan.Problem.Message, c.want)
			}
		}
	}
}

func TestAGroupIsPromotedOnlyOnceItsTablesAreChecked(t *testing.T) {
	s := standby(true)
	promoted("true")(s)
	sees(func(v *member.SourceStatus) { v.Checked = upTo(followed, 9) }, 0, 1, 2)(s)
	if plan := Decide(*s); plan.NewTerm != nil || !strings.Contains(plan.Problem.Message, "primary key") {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestAForcedPromotionNotesWhatCouldNotBeApplied(t *testing.T) {
	s := standby(false)
	promoted("force")(s)
	each(func(m *Member) {
		m.SourceStatus.Receiving = false
		m.Replica.Broken = true
		m.Received = upTo(followed, 15)
	}, 0, 1, 2)(s)
	decided(s)
	if s.Term.DiscardedGTIDs.String() != followed+":11-15" {
		t.Errorf("the term is %+v", s.Term)
	}
}
