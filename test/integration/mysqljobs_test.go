package integration

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	control "berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/test/harness"
)

// scriptedMember stands in for berth-instance, which cannot be made to answer at the very moment of a conflict.
type scriptedMember struct {
	*fixture

	// isKeyUnreadable makes berth's reads of the control key fail. keyReads counts those that did.
	isKeyUnreadable atomic.Bool
	keyReads        atomic.Int32

	mu     sync.Mutex
	state  control.State
	onTask func(control.Task) control.TaskState
	erased []string
}

// setUpScriptedMember runs the MySQL controllers for a cluster db, whose one member is the stand-in.
func setUpScriptedMember(t *testing.T, backupFields string) *scriptedMember {
	m := &scriptedMember{fixture: setUp(t, bareHub), state: control.State{Running: true, Seeded: true, Readable: true}}
	args := append([]string{"run", "--kubeconfig", m.proxyHub(), "--controllers=mysql"}, harness.FreePorts...)
	harness.MustStart(t, harness.Berth(), args...)
	m.apply("%s", mysqlYAML(loneServer(volumeYAML), "backup: {"+storagesYAML+backupFields+"}", "unsafeFlags: {backupNonReadyCluster: true}"))
	cluster := specs.Cluster{PerconaServerMySQL: harness.Find[perconav1.PerconaServerMySQL](m.fixture, "db")}
	secret := harness.Await(m.fixture, cluster.ControlKeyName(), func(*corev1.Secret) error { return nil })
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: cluster.PodName(0), Labels: cluster.Selector(specs.MySQL)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "mysql", Image: "i"}}},
	}
	m.create(pod)
	pod.Status.PodIP = m.serve(control.Key(secret.Data[control.KeyFile]))
	m.Must(m.Hub.Client.Status().Update(t.Context(), pod))
	return m
}

// proxyHub returns a kubeconfig that leads to the hub through isKeyUnreadable.
func (m *scriptedMember) proxyHub() string {
	proxy := m.hubProxy()
	return m.serveAsHub(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m.isKeyUnreadable.Load() && strings.HasSuffix(r.URL.Path, "/secrets/db-mysql-control") {
			m.keyReads.Add(1)
			http.Error(w, "the store is away", http.StatusInternalServerError)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
}

// serve returns its address. The control port is fixed, so it takes a loopback address on which that is free.
func (m *scriptedMember) serve(key control.Key) string {
	config, err := key.TLS()
	m.Must(err)
	for last := 1; last < 255; last++ {
		address := fmt.Sprint("127.64.51.", last)
		listener, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(control.ControlPort)))
		if err != nil {
			continue
		}
		server := &http.Server{Handler: m, ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(tls.NewListener(listener, config)) }()
		m.Cleanup(func() { _ = server.Close() })
		return address
	}
	m.Skip("it needs loopback addresses beside 127.0.0.1")
	return ""
}

func (m *scriptedMember) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	switch r.URL.Path {
	case control.TaskPath:
		var task control.Task
		err = json.NewDecoder(r.Body).Decode(&task)
		_ = json.NewEncoder(w).Encode(m.onTask(task))
	case control.ErasePath:
		var erasure control.Erasure
		err = json.NewDecoder(r.Body).Decode(&erasure)
		m.erased = append(m.erased, erasure.ID)
		fmt.Fprint(w, "{}")
	default:
		_ = json.NewEncoder(w).Encode(m.state)
	}
	if err != nil {
		m.Error(err)
	}
}

func (m *scriptedMember) script(onTask func(control.Task) control.TaskState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onTask = onTask
}

func (m *scriptedMember) erasures() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.erased)
}

// touch changes an object, so that a write which follows from an earlier read conflicts.
func (m *scriptedMember) touch(object client.Object, name string) {
	object.SetNamespace(m.Namespace)
	object.SetName(name)
	err := kube.Edit(m.background(), m.Hub.Client, object, func() error {
		object.SetAnnotations(objectmeta.Merged(object.GetAnnotations(), map[string]string{"touched": object.GetResourceVersion()}))
		return nil
	})
	if err != nil {
		m.Error(err)
	}
}

func (m *scriptedMember) awaitBackup(state perconav1.JobState) *perconav1.PerconaServerMySQLBackup {
	m.Helper()
	return harness.Await(m.fixture, "b", func(b *perconav1.PerconaServerMySQLBackup) error {
		return harness.Equal("state ("+b.Status.StateDescription+")", b.Status.State, state)
	})
}

func stored(task control.Task) control.TaskState {
	return control.TaskState{ID: task.ID, Done: true, Backup: &control.BackupResult{At: time.Now(), Size: 1, Checksum: "sum"}}
}

func TestABackupThatWasErasedDoesNotSucceed(t *testing.T) {
	t.Parallel()
	m := setUpScriptedMember(t, "")
	calls := 0
	m.script(func(task control.Task) control.TaskState {
		calls++
		switch calls {
		case 1:
			// The first attempt is lost, and that is stored.
			return control.TaskState{}
		case 2:
			// The second seems lost too, but that is not stored, and then it is heard of again.
			m.touch(&perconav1.PerconaServerMySQLBackup{}, "b")
			return control.TaskState{}
		}
		return stored(task)
	})
	m.apply("%s", backupYAML(""))
	backup := m.awaitBackup(perconav1.JobSucceeded)
	m.Must(harness.Equal("the attempt that succeeded", backup.Status.ID, string(backup.UID)+"-2"))
	m.Must(harness.Equal("erased", m.erasures(), []string{string(backup.UID) + "-1"}))
}

func TestTheLastAttemptOfABackupIsErasedOnceItHasFailed(t *testing.T) {
	t.Parallel()
	m := setUpScriptedMember(t, ", backoffLimit: 0")
	calls := 0
	m.script(func(control.Task) control.TaskState {
		calls++
		if calls == 1 {
			m.touch(&perconav1.PerconaServerMySQLBackup{}, "b")
		}
		return control.TaskState{}
	})
	m.apply("%s", backupYAML(""))
	backup := harness.Await(m.fixture, "b", func(b *perconav1.PerconaServerMySQLBackup) error {
		return errors.Join(hasCondition(b, b.Status.Conditions, "Ready=False/MemberLost"),
			harness.Equal("state", b.Status.State, perconav1.JobFailed), harness.Equal("finalizers", b.Finalizers, nil))
	})
	m.Must(harness.Equal("erased", m.erasures(), []string{backup.Status.ID}))
}

func TestABackupOutlastsAKeyThatCannotBeRead(t *testing.T) {
	t.Parallel()
	m := setUpScriptedMember(t, "")
	m.script(func(task control.Task) control.TaskState {
		return control.TaskState{ID: task.ID, Progress: "uploading"}
	})
	m.apply("%s", backupYAML(""))
	m.awaitBackup(perconav1.JobRunning)

	m.isKeyUnreadable.Store(true)
	// berth reads the key anew when its Secret has changed. So many failures take seconds, and the backup is looked at in each.
	m.touch(&corev1.Secret{}, "db-mysql-control")
	m.Eventually(func() error { return harness.Equal("20 reads have failed", m.keyReads.Load() >= 20, true) })
	m.Must(harness.Equal("state", harness.Find[perconav1.PerconaServerMySQLBackup](m.fixture, "b").Status.State, perconav1.JobRunning))
	m.isKeyUnreadable.Store(false)

	m.script(stored)
	m.Must(harness.Equal("attempts", m.awaitBackup(perconav1.JobSucceeded).Status.Attempts, 1), harness.Equal("erased", m.erasures(), nil))
}

func TestARestoreTellsOfDisabledEventsDespiteAConflict(t *testing.T) {
	t.Parallel()
	m := setUpScriptedMember(t, "")
	calls := 0
	m.script(func(task control.Task) control.TaskState {
		calls++
		if task.Restore != nil {
			m.state.Staged = task.Restore.Restore
		}
		if calls == 1 {
			m.touch(&perconav1.PerconaServerMySQLRestore{}, "r")
		}
		return control.TaskState{ID: task.ID, Done: true, DisabledEvents: "shop.nightly"}
	})
	m.apply(`{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLRestore, metadata: {name: r},
  spec: {clusterName: db, backupSource: {destination: 's3://b/x', storage: {type: s3, s3: {bucket: b}}}}}`)
	restore := harness.Await(m.fixture, "r", func(r *perconav1.PerconaServerMySQLRestore) error {
		return harness.Equal("progress ("+r.Status.StateDescription+")", r.Status.Progress, "replacing the data")
	})
	m.Must(hasCondition(restore, restore.Status.Conditions, "EventsDisabled=True/ReplicaSideDisabled", "shop.nightly"))
}
