package backup

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/reconcile"
)

// readyWorkload is that of a ready cluster db with three pods.
func readyWorkload() *workload.Workload {
	cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{ObjectMeta: metav1.ObjectMeta{Name: "db"}}}
	cluster.Spec.MySQL.Size = 3
	cluster.Status.MySQL.State = perconav1.StateReady
	conditions.SetResult(cluster, conditions.UsersApplied, nil)
	w := &workload.Workload{Cluster: cluster}
	for ordinal := range 3 {
		w.Pods = append(w.Pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: cluster.PodName(ordinal)}})
	}
	return w
}

type memberStates = map[int]*member.State

// inSync has the states of that cluster, with member 0 as its primary. edit may be nil.
func inSync(edit func(memberStates)) memberStates {
	states := memberStates{}
	for ordinal := range 3 {
		states[ordinal] = &member.State{Running: true, Seeded: true, Readable: true, Writable: ordinal == 0}
	}
	if edit != nil {
		edit(states)
	}
	return states
}

func gtidsUpTo(last int) string { return fmt.Sprint("3e11fa47-71ca-11e1-9e33-c80aa9429562:1-", last) }

func TestTheSourceOfABackup(t *testing.T) {
	ahead, _ := gtid.Parse(gtidsUpTo(5))
	for name, c := range map[string]struct {
		edit        func(memberStates)
		named, want string
	}{
		"is a replica":                 {nil, "", "db-mysql-1"},
		"that is least behind":         {func(s memberStates) { s[2].Executed = ahead }, "", "db-mysql-2"},
		"or the primary if all lag":    {func(s memberStates) { s[1].Readable, s[2].Readable = false, false }, "", "db-mysql-0"},
		"and never an excluded member": {func(s memberStates) { s[1].Excluded = true }, "", "db-mysql-2"},
		"nor an empty one":             {func(s memberStates) { s[1].Seeded = false }, "db-mysql-1", reasonClusterNotReady},
		"unless one is named":          {nil, "db-mysql-0", "db-mysql-0"},
		"which must be a member":       {nil, "db-mysql-3", "SourceNotFound"},
	} {
		pod, err := chooseSource(readyWorkload(), inSync(c.edit), c.named)
		if got := cmp.Or(pod, reconcile.OutcomeOf(err).Reason); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestARestoreIsStagedOnTheReplicaWithMostRoom(t *testing.T) {
	states := inSync(func(s memberStates) {
		s[0].Disk.Free = 9
		s[2].Disk.Free = 5
	})
	if pod, err := chooseStagingPod(readyWorkload(), states); pod != "db-mysql-2" {
		t.Errorf("got %q (%v)", pod, err)
	}
}

func TestThePhaseOfARestore(t *testing.T) {
	staged := func(s memberStates) { s[1].Staged = "r" }
	stagedWithOneAway := func(s memberStates) {
		staged(s)
		delete(s, 2)
	}
	for name, c := range map[string]struct {
		term     failover.Term
		edit     func(memberStates)
		progress string
		want     restorePhase
	}{
		"no member has the data":  {want: phaseStaging},
		"one has another's":       {edit: func(s memberStates) { s[1].Staged = "other" }, want: phaseStaging},
		"one has it":              {edit: staged, want: phaseStaged},
		"and the status says so":  {edit: staged, progress: progressReady, want: phaseCommitting},
		"but a member is away":    {edit: stagedWithOneAway, progress: progressReady, want: phaseAwaitingMembers},
		"it is in the term":       {term: failover.Term{Restore: &failover.StagedRestore{}}, edit: staged, want: phaseReplacing},
		"the cluster has it":      {term: failover.Term{Restored: "r"}, want: phaseDone},
		"but has no primary":      {term: failover.Term{Restored: "r"}, edit: func(s memberStates) { delete(s, 0) }, want: phaseStarting},
		"only the members say so": {edit: func(s memberStates) { s[1].Restored = "r" }, want: phaseDone},
		"a standby":               {term: failover.Term{Lineage: member.Lineage{Standby: true}}, edit: staged, want: phaseRefused},
	} {
		restore := &perconav1.PerconaServerMySQLRestore{ObjectMeta: metav1.ObjectMeta{UID: "r"}}
		restore.Status.Progress = c.progress
		c.term.Members = 3
		if got, _ := restorePhaseOf(restore, readyWorkload().Cluster, c.term, inSync(c.edit)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
