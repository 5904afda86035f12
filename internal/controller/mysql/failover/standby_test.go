package failover

import (
	"strings"
	"testing"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

var followed = uuidOf(77)

// standby is a cluster of three that has all ten transactions of a source which is quiet.
func standby(group bool) *Snapshot {
	s := whole(group, 3)
	s.Term, s.Following = Unknown(group, 3), Following{Asked: true, Outside: member.ExternalSource{ID: "1", Host: "old"}}
	s.Term.Lineage = member.Lineage{Followed: "f", Standby: true}
	each(func(m *Member) {
		m.State = member.State{
			Settings: member.Settings{Peers: m.Peers}, FencingToken: s.Term.FencingToken, Lineage: s.Term.Lineage, Seeded: true, Running: true, Readable: true, UUID: m.UUID,
			Intent: member.Tracking, Executed: upTo(followed, 10), Replica: member.Replica{Streaming: true},
			SourceStatus: member.SourceStatus{ID: "1", Reachable: true, Receiving: true, First: upTo(followed, 10), Executed: upTo(followed, 10), Checked: upTo(followed, 10), UnchangedFor: time.Minute},
		}
	}, 0, 1, 2)(s)
	return s
}

func sees(edit func(*member.SourceStatus), ordinals ...int) change {
	return each(func(m *Member) { edit(&m.SourceStatus) }, ordinals...)
}

func promoted(how Promotion) change { return func(s *Snapshot) { s.Following.Promotion = how } }

// decided stores the next term, as the controller would.
func decided(s *Snapshot) { s.Term = *Decide(*s).Record }

func TestStandby(t *testing.T) {
	all := []int{0, 1, 2}
	cutOff := func(ordinals ...int) change {
		return each(func(m *Member) { m.Replica.Streaming, m.SourceStatus.Receiving = false, false }, ordinals...)
	}
	gone := func(s *Snapshot) {
		cutOff(all...)(s)
		sees(func(v *member.SourceStatus) { v.Reachable, v.Error = false, "it does not answer" }, all...)(s)
	}
	stranded := func(ordinals ...int) change {
		return func(s *Snapshot) {
			cutOff(ordinals...)(s)
			sees(func(v *member.SourceStatus) { v.Executed, v.Purged = upTo(followed, 20), upTo(followed, 15) }, ordinals...)(s)
		}
	}
	fenced := func(s *Snapshot) {
		each(func(m *Member) {
			m.SourceStatus, m.Replica, m.Received = member.SourceStatus{}, member.Replica{}, gtid.Set{}
		}, all...)(s)
		stilled(s)
	}
	resized := func(size int) change { return func(s *Snapshot) { s.Size = size } }
	lost := func(s *Snapshot) { s.Term = Unknown(s.Term.Group, 3) }
	busy := sees(func(v *member.SourceStatus) { v.UnchangedFor, v.Executed = 0, upTo(followed, 12) }, all...)
	hollow := func(ordinals ...int) change {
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
		"in step":                                  {nil, ": "},
		"a new cluster is not seeded":              {[]change{lost, empty(all...)}, ": follow the outside server"},
		"one member clones the source":             {[]change{empty(all...)}, "Cloning: clone db-0 from old"},
		"the next waits for it":                    {[]change{empty(1, 2), restarted(0), sees(func(v *member.SourceStatus) { *v = member.SourceStatus{} }, 0)}, "Joining: have db-0 follow the outside server"},
		"and clones it":                            {[]change{empty(1, 2)}, "Cloning: clone db-1 from db-0"},
		"a member that is lost":                    {[]change{silent(0)}, "MemberAbsent: "},
		"a source that is gone":                    {[]change{gone}, "SourceUnreachable: "},
		"holds up no update":                       {[]change{gone, outdated(2)}, "Updating: replace the pod db-2"},
		"nor a new member":                         {[]change{gone, empty(2)}, "SourceUnreachable: clone db-2 from db-0"},
		"it grows":                                 {[]change{resized(5)}, ": add pods"},
		"it shrinks":                               {[]change{gone, resized(1)}, "SourceUnreachable: remove pods"},
		"but not past the only whole copy":         {[]change{gone, has(upTo(followed, 11), 2), resized(1)}, "SourceUnreachable: "},
		"it resumes after a pause":                 {[]change{func(s *Snapshot) { s.Term.Stopped = true }}, ": stand by"},
		"purged logs, with a peer ahead":           {[]change{stranded(0)}, "Cloning: clone db-0 from db-1"},
		"purged logs for all":                      {[]change{stranded(all...)}, "SourceLogsPurged!: "},
		"the same, asked":                          {[]change{stranded(all...), asks(Reclone, 1)}, "SourceLogsPurged!: clone db-1 from old"},
		"but one copy at a time":                   {[]change{stranded(all...), asks(Reclone, 1), empty(0), each(func(m *Member) { m.Running = false }, 0)}, "SourceLogsPurged!: "},
		"a member that the source lacks":           {[]change{errant}, "ErrantTransactions!: "},
		"tables that were not cloned":              {[]change{hollow(0), empty(1, 2)}, "TablesNotCloned!: "},
		"the same from a peer":                     {[]change{hollow(2)}, "TablesNotCloned!: "},
		"a lost record promotes nothing":           {[]change{lost, restarted(all...), decided}, "Joining: have db-0 follow the outside server; have db-1 follow the outside server; have db-2 follow the outside server"},
		"a record from before a promotion":         {[]change{each(func(m *Member) { m.Standby = false }, 1)}, ": note that db-1 has been promoted"},
		"a pod's request promotes nothing":         {[]change{asks(ForcePromote, 1)}, ": "},
		"a promotion":                              {[]change{promoted("true")}, "Promoting: promote the standby"},
		"a misspelt one":                           {[]change{promoted("yes")}, "InvalidPromotion!: "},
		"it waits for a look after it":             {[]change{promoted("true"), func(s *Snapshot) { s.Following.Outside.ID = "2" }, silent(1, 2)}, "PromotionWaits: have db-0 follow the outside server"},
		"for the writes to end":                    {[]change{promoted("true"), busy}, "PromotionWaits: "},
		"though it keeps up with them":             {[]change{promoted("true"), sees(func(v *member.SourceStatus) { v.UnchangedFor = time.Second }, all...)}, "PromotionWaits: "},
		"which one member has seen":                {[]change{promoted("true"), sees(func(v *member.SourceStatus) { v.UnchangedFor, v.Executed = 0, upTo(followed, 11) }, 2)}, "PromotionWaits: "},
		"unless they are given up":                 {[]change{promoted("ignore-new-writes"), busy}, "Promoting: promote the standby"},
		"for the last of them":                     {[]change{promoted("true"), sees(func(v *member.SourceStatus) { v.Executed = upTo(followed, 11) }, all...)}, "PromotionWaits: "},
		"for a source that is gone":                {[]change{promoted("true"), gone}, "PromotionWaits: "},
		"and for empty tables":                     {[]change{promoted("true"), hollow(all...)}, "PromotionWaits: "},
		"but for no absent member":                 {[]change{promoted("true"), decided, fenced, silent(0)}, "Promoting: make db-1 the primary"},
		"it fences before it chooses":              {[]change{promoted("true"), decided}, "Fencing: fence db-0; fence db-1; fence db-2"},
		"takes what came meanwhile":                {[]change{promoted("true"), decided, fenced, has(upTo(followed, 11), 2)}, "Promoting: make db-2 the primary"},
		"and no errant member":                     {[]change{errant, promoted("true"), decided, fenced}, "Promoting: make db-1 the primary"},
		"force waits for receivers to stop":        {[]change{promoted("force"), cutOff(0, 1)}, "PromotionWaits: "},
		"for a member that has just missed a call": {[]change{promoted("force"), gone, silent(2)}, "PromotionWaits: "},
		"but not for ever":                         {[]change{promoted("force"), gone, silent(2), each(func(m *Member) { m.Silence = time.Minute }, 2)}, "Promoting: promote the standby"},
		"and for what was received":                {[]change{promoted("force"), gone, each(func(m *Member) { m.Received = upTo(followed, 11) }, 2)}, "PromotionWaits: "},
		"and takes who got furthest":               {[]change{promoted("force"), gone, errant, has(upTo(followed, 11), 2), decided, fenced}, "Promoting: make db-2 the primary"},
		"never an empty cluster":                   {[]change{promoted("force"), empty(all...), func(s *Snapshot) { s.Following.Outside.Host = "" }}, "PromotionWaits: "},
	} {
		for _, group := range []bool{false, true} {
			s := standby(group)
			for _, change := range c.changes {
				change(s)
			}
			plan := Decide(*s)
			if got := plan.Reason + map[bool]string{true: "!"}[plan.Decision] + ": " + strings.Join(plan.Next, "; "); got != c.want {
				t.Errorf("%s:\ngot  %s (%s)\nwant %s", name, got, plan.Message, c.want)
			}
		}
	}
}

func TestAGroupIsPromotedOnlyOnceItsTablesAreChecked(t *testing.T) {
	s := standby(true)
	promoted("true")(s)
	sees(func(v *member.SourceStatus) { v.Checked = upTo(followed, 9) }, 0, 1, 2)(s)
	if plan := Decide(*s); plan.Record != nil || !strings.Contains(plan.Message, "primary key") {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestAForcedPromotionNotesWhatCouldNotBeApplied(t *testing.T) {
	s := standby(false)
	promoted("force")(s)
	each(func(m *Member) {
		m.SourceStatus.Receiving, m.Replica.Broken, m.Received = false, true, upTo(followed, 15)
	}, 0, 1, 2)(s)
	decided(s)
	if s.Term.Forgone.String() != followed+":11-15" {
		t.Errorf("the term is %+v", s.Term)
	}
}
