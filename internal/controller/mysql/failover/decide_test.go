package failover

import (
	"fmt"
	"testing"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

func TestDecide(t *testing.T) {
	const async, group = false, true
	stray := upTo(uuidOf(77), 1)
	notVoting := func(s *Snapshot) { s.Term.Voters = []int{1} }
	for _, c := range []struct {
		name    string
		cluster *Snapshot
		changes []change
		want    string
	}{
		{
			name:    "a healthy cluster",
			cluster: healthy(async, 3),
			want:    ": ",
		},
		{
			name:    "a healthy group",
			cluster: healthy(group, 3),
			want:    ": ",
		},
		{
			name:    "a primary that only berth cannot reach",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0)},
			want:    "PrimaryAbsent: ",
		},
		{
			name:    "a primary that one replica still hears",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), disconnected(time.Minute, 1)},
			want:    "PrimaryAbsent: ",
		},
		{
			name:    "a lost primary",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), disconnected(time.Second, 1, 2)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "a lost primary of an empty cluster",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), disconnected(time.Second, 1, 2), each(func(m *Member) { m.Executed = gtid.Set{} }, 1, 2)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "a lost primary with failover off",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), disconnected(time.Second, 1, 2), manual},
			want:    "FailoverOff!: ",
		},
		{
			name:    "the same, once asked",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), disconnected(time.Second, 1, 2), manual, asks(Promote, 2)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "a lost primary and replica",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0, 1), disconnected(time.Second, 2)},
			want:    "NoSafePrimary!: ",
		},
		{
			name:    "the same, of five",
			cluster: healthy(async, 5),
			changes: []change{unresponsive(0, 1), disconnected(time.Second, 2, 3, 4)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "a lost primary, and a replica that lost its volume",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), empty(1), disconnected(time.Second, 2)},
			want:    "NoSafePrimary!: ",
		},
		{
			name:    "a lost primary of two",
			cluster: healthy(async, 2),
			changes: []change{unresponsive(0), disconnected(time.Second, 1)},
			want:    "NoSafePrimary!: ",
		},
		{
			name:    "the same, forced",
			cluster: healthy(async, 2),
			changes: []change{unresponsive(0), disconnected(time.Second, 1), asks(ForcePromote, 1)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "a primary that refuses its replicas",
			cluster: healthy(async, 3),
			changes: []change{disconnected(time.Hour, 1, 2), each(func(m *Member) { m.Replica.Refused = true }, 1, 2)},
			want:    "Joining: ",
		},
		{
			name:    "replicas that restarted just before the primary",
			cluster: healthy(async, 3),
			changes: []change{unresponsive(0), restarted(1, 2), disconnected(time.Second, 1, 2)},
			want:    "PrimaryAbsent: ",
		},
		{
			name:    "all restarted",
			cluster: healthy(async, 3),
			changes: []change{restarted(0, 1, 2)},
			want:    "Joining: make db-0 the primary; have db-1 follow the primary; have db-2 follow the primary",
		},
		{
			name:    "an election fences first",
			cluster: healthy(async, 3),
			changes: []change{electing, unresponsive(0)},
			want:    "Fencing: fence db-1; fence db-2",
		},
		{
			name:    "and picks who has most",
			cluster: healthy(async, 3),
			changes: []change{electing, unresponsive(0), restarted(1, 2), has(upTo(source, 11), 2)},
			want:    "Promoting: make db-2 the primary",
		},
		{
			name:    "but never an errant one",
			cluster: healthy(async, 3),
			changes: []change{electing, unresponsive(0), restarted(1, 2), has(stray, 1)},
			want:    "Promoting: make db-2 the primary",
		},
		{
			name:    "even if it has most",
			cluster: healthy(async, 3),
			changes: []change{electing, unresponsive(0), restarted(1, 2), has(stray.Union(upTo(source, 11)), 1)},
			want:    "NoSafePrimary!: ",
		},
		{
			name:    "an election avoids a member that is stopping",
			cluster: healthy(async, 3),
			changes: []change{electing, unresponsive(0), restarted(1, 2), each(func(m *Member) { m.Terminating = true }, 1)},
			want:    "Promoting: make db-2 the primary",
		},
		{
			name:    "and prefers a switchover's successor",
			cluster: healthy(async, 3),
			changes: []change{switchingTo(2), restarted(0, 1, 2)},
			want:    "Promoting: make db-2 the primary",
		},
		{
			name:    "an errant replica",
			cluster: healthy(async, 3),
			changes: []change{has(stray, 2)},
			want:    "ErrantTransactions!: stop replication and reads on db-2",
		},
		{
			name:    "a former primary's tail",
			cluster: healthy(async, 3),
			changes: []change{has(stray, 2), restarted(2), notVoting, func(s *Snapshot) { s.Term.FormerPrimaries = []string{uuidOf(2)} }},
			want:    "Cloning: clone db-2 from the primary",
		},
		{
			name:    "a former primary that still leads",
			cluster: healthy(async, 3),
			changes: []change{notVoting, each(func(m *Member) { m.Intent = member.Leading }, 2)},
			want:    "Fencing: fence the former primary db-2",
		},
		{
			name:    "an empty voter",
			cluster: healthy(async, 3),
			changes: []change{empty(2)},
			want:    "Cloning: stop counting on db-2",
		},
		{
			name:    "a replica that is behind the binary logs",
			cluster: healthy(async, 3),
			changes: []change{restarted(2), notVoting, has(upTo(source, 20), 0), each(func(m *Member) { m.Purged = upTo(source, 15) }, 0)},
			want:    "Cloning: clone db-2 from the primary",
		},
		{
			name:    "an import under another UUID",
			cluster: healthy(async, 3),
			changes: []change{has(stray, 0, 1)},
			want:    ": note what the primary has imported",
		},
		{
			name:    "an import that is not logged",
			cluster: healthy(async, 3),
			changes: []change{
				has(stray, 0),
				each(func(m *Member) { m.Purged = stray }, 0),
				func(s *Snapshot) { s.Term.RequiredGTIDs = stray },
			},
			want: "UnloggedImport!: ",
		},
		{
			name:    "a primary whose GTIDs were reset",
			cluster: healthy(async, 3),
			changes: []change{restarted(0), rewound(0)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "the same of a lone server",
			cluster: healthy(async, 1),
			changes: []change{restarted(0), rewound(0)},
			want:    "FailingOver: fail over from db-0",
		},
		{
			name:    "the same of a replica",
			cluster: healthy(async, 3),
			changes: []change{restarted(2), each(func(m *Member) { m.GTIDsReset = true }, 2)},
			want:    "ErrantTransactions!: stop replication and reads on db-2",
		},
		{
			name:    "a switchover waits for the last writes",
			cluster: healthy(async, 3),
			changes: []change{switchingTo(1), restarted(0), has(upTo(source, 11), 0)},
			want:    "SwitchingOver: ",
		},
		{
			name:    "but not for ever",
			cluster: healthy(async, 3),
			changes: []change{switchingTo(1), restarted(0), has(upTo(source, 11), 0), disconnected(time.Minute, 0)},
			want:    "Fencing: fence db-1; fence db-2",
		},
		{
			name:    "a lost record",
			cluster: healthy(async, 3),
			changes: []change{recordLost, has(stray, 2)},
			want:    ": note that db-0 is the primary",
		},
		{
			name:    "the same, with a member away",
			cluster: healthy(async, 3),
			changes: []change{recordLost, unresponsive(2)},
			want:    "RecordLost!: ",
		},
		{
			name:    "the same, with no primary and one that was left out",
			cluster: healthy(async, 3),
			changes: []change{recordLost, restarted(0, 1, 2), has(stray, 0), each(func(m *Member) { m.Excluded = true }, 0)},
			want:    "Promoting: make db-1 the primary",
		},
		{
			name:    "an update begins with the last",
			cluster: healthy(async, 3),
			changes: []change{outdated(0, 1, 2)},
			want:    "Updating: replace the pod db-2",
		},
		{
			name:    "and waits for every member",
			cluster: healthy(async, 3),
			changes: []change{outdated(0, 1), unresponsive(2)},
			want:    "MemberAbsent: ",
		},
		{
			name:    "and ends with a switchover",
			cluster: healthy(async, 3),
			changes: []change{outdated(0)},
			want:    "SwitchingOver: switch over to db-1",
		},
		{
			name:    "and replaces a pod that cannot start",
			cluster: healthy(async, 3),
			changes: []change{outdated(2), unresponsive(2), each(func(m *Member) { m.Stuck = true }, 2)},
			want:    "MemberAbsent: replace the pod db-2",
		},
		{
			name:    "a switchover waits for a lagging successor",
			cluster: healthy(async, 3),
			changes: []change{asks(Promote, 1), each(func(m *Member) { m.Lag = time.Minute / 2 }, 1)},
			want:    "SwitchingOver: ",
		},
		{
			name:    "a pause ends writes first",
			cluster: healthy(async, 3),
			changes: []change{func(s *Snapshot) { s.Stop = true }},
			want:    "Stopping: end writes on db-0",
		},
		{
			name:    "a record from a backup",
			cluster: healthy(async, 3),
			changes: []change{each(func(m *Member) { m.Epoch = 7 }, 1)},
			want:    ": start over from the members' data, since db-1 is ahead of berth's record",
		},
		{
			name:    "an update waits for a backup",
			cluster: healthy(async, 3),
			changes: []change{outdated(2), each(func(m *Member) { m.Working = true }, 1)},
			want:    "Updating: ",
		},
		{
			name:    "a restore fences all first",
			cluster: healthy(async, 3),
			changes: []change{restoring},
			want:    "Restoring: fence db-0; fence db-1; fence db-2",
		},
		{
			name:    "and needs every member",
			cluster: healthy(async, 3),
			changes: []change{restoring, allFenced, unresponsive(2)},
			want:    "Restoring: ",
		},
		{
			name:    "and the last writes archived",
			cluster: healthy(async, 3),
			changes: []change{restoring, allFenced, each(func(m *Member) { m.Unarchived = true }, 0)},
			want:    "Restoring: have db-0 archive its last writes",
		},
		{
			name:    "then replaces one member's data",
			cluster: healthy(group, 3),
			changes: []change{restoring, allFenced},
			want:    "Restoring: replace the data of db-1 with the restored",
		},
		{
			name:    "and empties no other until that runs",
			cluster: healthy(async, 3),
			changes: []change{restoring, allFenced, adopted, each(func(m *Member) { m.Running = false }, 1)},
			want:    "Restoring: ",
		},
		{
			name:    "then empties them",
			cluster: healthy(async, 3),
			changes: []change{restoring, allFenced, adopted},
			want:    "Restoring: empty db-0; empty db-2",
		},
		{
			name:    "also one that is only marked so",
			cluster: healthy(async, 3),
			changes: []change{restoring, empty(0), allFenced, adopted, each(func(m *Member) { m.Seeded = false }, 2)},
			want:    "Restoring: empty db-2",
		},
		{
			name:    "and begins anew",
			cluster: healthy(async, 3),
			changes: []change{restoring, empty(0, 2), allFenced, adopted},
			want:    ": begin anew from the restored data",
		},
		{
			name:    "a restore whose data is lost",
			cluster: healthy(async, 3),
			changes: []change{restoring, allFenced, each(func(m *Member) { m.Staged = "" }, 1)},
			want:    ": give up the restore, since db-1 has lost its data",
		},
		{
			name:    "a group's update",
			cluster: healthy(group, 3),
			changes: []change{outdated(0)},
			want:    "SwitchingOver: have db-0 hand over to db-1",
		},
		{
			name:    "to a later version, to which it cannot hand over",
			cluster: healthy(group, 3),
			changes: []change{outdated(0), runs("8.4.2", 0), runs("8.4.10", 1, 2)},
			want:    "Updating: replace the pod db-0",
		},
		{
			name:    "to an earlier one",
			cluster: healthy(group, 3),
			changes: []change{outdated(0), runs("8.4.2", 0), runs("8.4.0", 1, 2)},
			want:    "SwitchingOver: have db-0 hand over to db-1",
		},
		{
			name:    "a switchover that the group would refuse",
			cluster: healthy(group, 3),
			changes: []change{asks(Promote, 2), runs("8.4.0", 0, 1), runs("8.4.2", 2)},
			want:    "SwitchingOver: ",
		},
		{
			name:    "a secondary cut off",
			cluster: healthy(group, 3),
			changes: []change{unresponsive(2)},
			want:    "MemberAbsent: ",
		},
		{
			name:    "a crashed group",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1, 2)},
			want:    "Recovering: restart the group",
		},
		{
			name:    "the same without autoRecovery",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1, 2), manual},
			want:    "FullClusterCrashDetected!: ",
		},
		{
			name:    "the same after a pause",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1, 2), manual, func(s *Snapshot) { s.Term.Stopped = true }},
			want:    "Recovering: restart the group",
		},
		{
			name:    "a crashed group without a secondary",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1), unresponsive(2)},
			want:    "Recovering: restart the group",
		},
		{
			name:    "a crashed group without its primary",
			cluster: healthy(group, 3),
			changes: []change{restarted(1, 2), unresponsive(0)},
			want:    "FullClusterCrashDetected!: ",
		},
		{
			name:    "or one that it elected unseen",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1), unresponsive(2), each(func(m *Member) { m.Group.VotedFor = uuidOf(2) }, 1)},
			want:    "FullClusterCrashDetected!: ",
		},
		{
			name:    "or one that may have founded the next group",
			cluster: healthy(group, 3),
			changes: []change{restarted(0, 1), unresponsive(2), func(s *Snapshot) { s.Term.Primary = 2 }},
			want:    "FullClusterCrashDetected!: ",
		},
		{
			name:    "a group that crashed while it formed",
			cluster: healthy(group, 3),
			changes: []change{restarted(0), empty(1, 2), func(s *Snapshot) { s.Term.VotersAgreed = false }},
			want:    "Recovering: restart the group",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := c.cluster
			for _, change := range c.changes {
				change(s)
			}
			plan := Decide(*s)
			if got := summary(plan); got != c.want {
				t.Errorf("got  %s (%s)\nwant %s", got, plan.Problem.Message, c.want)
			}
		})
	}
}

// It may still follow the chosen member from an earlier term.
func TestAVoterThatWasNotFencedStaysOne(t *testing.T) {
	s := healthy(false, 5)
	for _, change := range []change{electing, unresponsive(0, 4), restarted(1, 2, 3)} {
		change(s)
	}
	if term := Decide(*s).NewTerm; fmt.Sprint(term.Primary, term.Voters) != "1 [2 3 4]" {
		t.Errorf("the term is %+v", term)
	}
}

func TestATailIsNotTakenForUnacknowledgedAfterAForcedPromotion(t *testing.T) {
	s := healthy(false, 3)
	for _, change := range []change{electing, unresponsive(0, 1), restarted(2), asks(ForcePromote, 2)} {
		change(s)
	}
	if term := Decide(*s).NewTerm; term.Primary != 2 || len(term.FormerPrimaries) > 0 || term.DesiredAcks != 0 {
		t.Errorf("the term is %+v", term)
	}
}
