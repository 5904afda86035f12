package record

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
)

func TestARecordBelongsOnlyToTheClusterThatItWasStoredFor(t *testing.T) {
	cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{ObjectMeta: metav1.ObjectMeta{UID: "this"}}}
	for name, c := range map[string]struct {
		term, owner string
		want        bool
	}{
		"its own":               {`{"members":3,"primary":2}`, "this", true},
		"a deleted cluster's":   {`{"members":3,"primary":2}`, "former", false},
		"one that is cut off":   {`{"members":3,`, "this", false},
		"one with no members":   {`{"primary":-1}`, "this", false},
		"a primary beyond them": {`{"members":3,"primary":3}`, "this", false},
	} {
		stored := &corev1.ConfigMap{Data: map[string]string{"term.v1": c.term, "cluster": c.owner}}
		if got := decode(stored).BelongsTo(cluster); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestPodsStopOnlyOnceTheTermSaysSo(t *testing.T) {
	for _, c := range []struct {
		isStopped, isPaused bool
		want                int
	}{{false, true, 3}, {true, true, 0}, {true, false, 3}} {
		cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{Spec: perconav1.ClusterSpec{Pause: c.isPaused}}}
		r := &Record{Term: failover.Term{Members: 3, Stopped: c.isStopped}}
		if got := r.Replicas(cluster); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func restoreNamed(name string) *perconav1.PerconaServerMySQLRestore {
	return &perconav1.PerconaServerMySQLRestore{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       perconav1.RestoreSpec{ClusterName: "db", BackupName: "b"},
	}
}

// If this fails, a restore that an earlier build has run would replace the data again.
func TestAStoredRestoreIsRecognized(t *testing.T) {
	r := decode(&corev1.ConfigMap{Data: map[string]string{"restores": "0000000000000000 b084e58af283f1a4"}})
	if !r.HasRestore(restoreNamed("r")) || r.HasRestore(restoreNamed("other")) {
		t.Errorf("the fingerprint is now %s", fingerprint(restoreNamed("r")))
	}
}

func TestTheOldestRestoreIsForgottenFirst(t *testing.T) {
	r := &Record{}
	for i := range maxRestores + 1 {
		r.AddRestore(restoreNamed(strconv.Itoa(i)))
	}
	if r.HasRestore(restoreNamed("0")) || !r.HasRestore(restoreNamed("1")) || !r.HasRestore(restoreNamed(strconv.Itoa(maxRestores))) {
		t.Errorf("it has %d restores, and not the latest %d", len(r.restores), maxRestores)
	}
}
