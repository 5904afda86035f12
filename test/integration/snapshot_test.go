package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/test/harness"
)

func (f *fixture) save() (path string) {
	f.Helper()
	path = filepath.Join(f.TempDir(), "hub.snapshot")
	f.must(contains(f.berth("snapshot", "save", path).succeeded(f), "Saved ", "keep it secret"))
	return path
}

// restoreFrom kills the hub, and goes on with one that is made from the snapshot in a new directory.
func (f *fixture) restoreFrom(path string, upArgs ...string) {
	f.Helper()
	f.hub.Stop(syscall.SIGKILL)
	dir := filepath.Join(f.TempDir(), "new")
	f.must(contains(runBerth(f.T, "snapshot", "restore", path, "--data-dir", dir).succeeded(f), "Restored ", "berth snapshot diff"))
	// The fixtures of other namespaces share the pointer.
	*f.hub = *harness.MustUp(f, dir, upArgs...)
}

// keepWriting makes the ConfigMaps 1, 2, 3 and so on, and counts those that are acknowledged.
func (f *fixture) keepWriting() (written *atomic.Int64, stop func()) {
	written, stopping, stopped := new(atomic.Int64), new(atomic.Bool), make(chan error)
	go func() {
		var err error
		for err == nil && !stopping.Load() {
			next := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.id, Name: fmt.Sprint(written.Load() + 1)}}
			err = f.hub.Client.Create(f.Context(), next)
			if err == nil {
				written.Add(1)
			}
		}
		stopped <- err
	}()
	return written, func() {
		stopping.Store(true)
		f.must(<-stopped)
	}
}

func TestSnapshotUnderWritesBringsBackEverything(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	large := strings.Repeat("0123456789", 100_000)
	f.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2, large: "%s"}}
---
{apiVersion: metal.ironcore.dev/v1alpha1, kind: BMCSecret, metadata: {name: bmc}, stringData: {password: calvin}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`, large)
	token, secret := strings.TrimSpace(f.kubectl("create", "token", "robot")), find[corev1.Secret](f, "login")
	written, stop := f.keepWriting()
	f.eventually(func() error { return equal("more than one page is written", written.Load() > 300, true) })
	acknowledged := written.Load()
	path := f.save()
	stop()
	info, err := os.Stat(path)
	f.must(err, equal("mode", info.Mode(), 0o600))
	f.kubectl("create", "configmap", "later")
	lastSeen := find[corev1.ConfigMap](f, "later").ResourceVersion

	f.restoreFrom(path, "--controllers=none")
	restored := find[corev1.Secret](f, "login")
	f.must(equal("password", string(restored.Data["password"]), "hunter2"), equal("large", string(restored.Data["large"]) == large, true), equal("UID", restored.UID, secret.UID),
		contains(f.kubectl("get", "bmcsecret", "bmc", "-o", "yaml"), "calvin"), equal("a later write", find[corev1.ConfigMap](f, "later"), nil))
	var numbers []int64
	for _, name := range f.configMaps() {
		number, err := strconv.ParseInt(name, 10, 64)
		f.must(err)
		numbers = append(numbers, number)
	}
	f.must(equal("gaps", slices.Max(numbers)-int64(len(numbers)), 0), equal("has all that was acknowledged before", int64(len(numbers)) >= acknowledged, true))
	f.must(contains(f.command(harness.Kubectl(), "", "create", "--raw=/apis/authentication.k8s.io/v1/tokenreviews", "-f", writeFile(t, "review.json",
		`{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":"`+token+`"}}`)).stdout, ":robot"))

	sinceLastSeen := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: lastSeen}}
	// A client of the lost hub must list again, and cannot write over what it has not seen.
	stream, err := f.hub.Client.Watch(f.Context(), &corev1.ConfigMapList{}, sinceLastSeen)
	f.must(err)
	defer stream.Stop()
	f.must(equal("the watch's first event", (<-stream.ResultChan()).Type, watch.Error), equal("a conflict", apierrors.IsConflict(f.hub.Client.Update(f.Context(), secret)), true))
}

func TestSnapshotCommandsLoseNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	dir, path := f.hub.Dir, f.save()
	f.kubectl("create", "configmap", "later")
	whole, err := os.ReadFile(path)
	f.must(err)

	other := writeFile(t, "notes.txt", "precious")
	f.berth("snapshot", "save", other).refused(t, "exists, and is no snapshot")
	f.berth("snapshot", "save", filepath.Join(other+".d", "x")).refused(t, "make its folder first")
	f.berth("snapshot", "diff").refused(t, "was not restored")
	f.kubectl("create", "clusterrolebinding", "root", "--clusterrole=cluster-admin", "--user=root")
	f.eventually(func() error {
		return contains(f.command(harness.Kubectl(), "", "get", "--raw=/berth/snapshot", "--as=root").stderr, "only the administrator")
	})
	runBerth(t, "snapshot", "restore", path, "--data-dir", dir, "--replace").refused(t, "is in use")

	f.must(equal("exit status", f.hub.Stop(syscall.SIGINT), 0))
	runBerth(t, "snapshot", "restore", path, "--data-dir", dir).refused(t, "has a hub already")
	flipped, absent := slices.Clone(whole), filepath.Join(t.TempDir(), "absent")
	flipped[len(flipped)/2] ^= 1
	causes := map[string]string{string(flipped): "damaged", string(whole[:len(whole)-1]): "cut short", "": "no berth snapshot", "berth snapshot 2\n": "newer berth"}
	for content, cause := range causes {
		for _, target := range []string{dir, absent} {
			runBerth(t, "snapshot", "restore", writeFile(t, "bad", content), "--data-dir", target, "--replace").refused(t, "nothing was restored", cause)
		}
	}
	runBerth(t, "snapshot", "save", path, "--data-dir", absent).refused(t, "has no hub")
	_, err = os.Stat(absent)
	f.must(equal("a directory was made", err == nil, false))

	key := filepath.Join(dir, "pki", "ca.key")
	f.must(os.Rename(key, key+".away"))
	runBerth(t, "snapshot", "save", path, "--data-dir", dir).refused(t, "cannot use the keys")
	f.must(os.Rename(key+".away", key))

	// The stopped hub is still whole, so its snapshot has the later write. That goes through a pipe.
	saveStopped := func() (content string, revision int64) {
		content = runBerth(t, "snapshot", "save", "-", "--data-dir", dir).succeeded(t)
		read, err := snapshot.Read(strings.NewReader(content))
		f.must(err)
		return content, read.Revision
	}
	piped, revision := saveStopped()
	_, next := saveStopped()
	f.must(equal("the revision after a save, which must not upgrade the hub", next, revision))
	restore := harness.Command(t.TempDir(), harness.Berth(), "snapshot", "restore", "-", "--data-dir", dir, "--replace")
	restore.Stdin = strings.NewReader(piped)
	f.must(contains(runCommand(t, restore).succeeded(t), "The hub that was there is now in "+dir))
	kept, err := filepath.Glob(filepath.Join(dir, "replaced-*"))
	f.must(err, equal("kept hubs", len(kept), 1))
	for _, dir := range []string{kept[0], dir} {
		*f.hub = *harness.MustUp(t, dir, "--controllers=none")
		f.must(equal("ConfigMaps in "+dir, f.configMaps(), []string{"later"}))
	}
}
