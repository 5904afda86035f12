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
	f.Must(harness.Contains(f.Berth("snapshot", "save", path).Succeeded(f), "Saved ", "keep it secret"))
	return path
}

// restoreFrom kills the hub, and goes on with one that is made from the snapshot in a new directory.
func (f *fixture) restoreFrom(path string, upArgs ...string) {
	f.Helper()
	f.Hub.Stop(syscall.SIGKILL)
	dir := filepath.Join(f.TempDir(), "new")
	output := harness.RunBerth(f.T, "snapshot", "restore", path, "--data-dir", dir).Succeeded(f)
	f.Must(harness.Contains(output, "Restored ", "berth snapshot diff"))
	// The fixtures of other namespaces share the pointer.
	*f.Hub = *harness.MustUp(f, dir, upArgs...)
}

// writeContinuously makes the ConfigMaps 1, 2, 3 and so on, and counts those that are acknowledged.
func (f *fixture) writeContinuously() (written *atomic.Int64, stop func()) {
	written, stopping, stopped := new(atomic.Int64), new(atomic.Bool), make(chan error)
	go func() {
		var err error
		for err == nil && !stopping.Load() {
			next := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: fmt.Sprint(written.Load() + 1)}}
			err = f.Hub.Client.Create(f.Context(), next)
			if err == nil {
				written.Add(1)
			}
		}
		stopped <- err
	}()
	return written, func() {
		stopping.Store(true)
		f.Must(<-stopped)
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
	token, secret := strings.TrimSpace(f.Kubectl("create", "token", "robot")), harness.Find[corev1.Secret](f, "login")
	written, stop := f.writeContinuously()
	f.Eventually(func() error { return harness.Equal("more than one page is written", written.Load() > 300, true) })
	acknowledged := written.Load()
	path := f.save()
	stop()
	info, err := os.Stat(path)
	f.Must(err, harness.Equal("mode", info.Mode(), 0o600))
	f.Kubectl("create", "configmap", "later")
	lastSeen := harness.Find[corev1.ConfigMap](f, "later").ResourceVersion

	f.restoreFrom(path, "--controllers=none")
	restored := harness.Find[corev1.Secret](f, "login")
	f.Must(
		harness.Equal("password", string(restored.Data["password"]), "hunter2"),
		harness.Equal("large", string(restored.Data["large"]) == large, true),
		harness.Equal("UID", restored.UID, secret.UID),
		harness.Contains(f.Kubectl("get", "bmcsecret", "bmc", "-o", "yaml"), "calvin"),
		harness.Equal("a later write", harness.Find[corev1.ConfigMap](f, "later"), nil),
	)
	var numbers []int64
	for _, name := range f.configMaps() {
		number, err := strconv.ParseInt(name, 10, 64)
		f.Must(err)
		numbers = append(numbers, number)
	}
	f.Must(
		harness.Equal("gaps", slices.Max(numbers)-int64(len(numbers)), 0),
		harness.Equal("has all that was acknowledged before", int64(len(numbers)) >= acknowledged, true),
	)
	f.Must(harness.Contains(f.Command(harness.Kubectl(), "", "create", "--raw=/apis/authentication.k8s.io/v1/tokenreviews",
		"-f", harness.WriteFile(t, "review.json",
			`{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":"`+token+`"}}`)).Stdout, ":robot"))

	sinceLastSeen := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: lastSeen}}
	// A client of the lost hub must list again, and cannot write over what it has not seen.
	stream, err := f.Hub.Client.Watch(f.Context(), &corev1.ConfigMapList{}, sinceLastSeen)
	f.Must(err)
	defer stream.Stop()
	f.Must(
		harness.Equal("the watch's first event", (<-stream.ResultChan()).Type, watch.Error),
		harness.Equal("a conflict", apierrors.IsConflict(f.Hub.Client.Update(f.Context(), secret)), true),
	)
}

func TestSnapshotCommandsLoseNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	dir, path := f.Hub.Dir, f.save()
	f.Kubectl("create", "configmap", "later")
	whole, err := os.ReadFile(path)
	f.Must(err)

	other := harness.WriteFile(t, "notes.txt", "precious")
	f.Berth("snapshot", "save", other).Refused(t, "exists, and is no snapshot")
	f.Berth("snapshot", "save", filepath.Join(other+".d", "x")).Refused(t, "make its folder first")
	f.Berth("snapshot", "diff").Refused(t, "was not restored")
	f.Kubectl("create", "clusterrolebinding", "root", "--clusterrole=cluster-admin", "--user=root")
	f.Eventually(func() error {
		return harness.Contains(f.Command(harness.Kubectl(), "", "get", "--raw=/berth/snapshot", "--as=root").Stderr, "only the administrator")
	})
	harness.RunBerth(t, "snapshot", "restore", path, "--data-dir", dir, "--replace").Refused(t, "is in use")

	f.Must(harness.Equal("exit status", f.Hub.Stop(syscall.SIGINT), 0))
	harness.RunBerth(t, "snapshot", "restore", path, "--data-dir", dir).Refused(t, "has a hub already")
	flipped, absent := slices.Clone(whole), filepath.Join(t.TempDir(), "absent")
	flipped[len(flipped)/2] ^= 1
	causes := map[string]string{
		string(flipped):              "damaged",
		string(whole[:len(whole)-1]): "cut short",
		"":                           "no berth snapshot",
		"berth snapshot 2\n":         "newer berth",
	}
	for content, cause := range causes {
		for _, target := range []string{dir, absent} {
			harness.RunBerth(t, "snapshot", "restore", harness.WriteFile(t, "bad", content), "--data-dir", target,
				"--replace").Refused(t, "nothing was restored", cause)
		}
	}
	harness.RunBerth(t, "snapshot", "save", path, "--data-dir", absent).Refused(t, "has no hub")
	_, err = os.Stat(absent)
	f.Must(harness.Equal("a directory was made", err == nil, false))

	key := filepath.Join(dir, "pki", "ca.key")
	f.Must(os.Rename(key, key+".away"))
	harness.RunBerth(t, "snapshot", "save", path, "--data-dir", dir).Refused(t, "cannot use the keys")
	f.Must(os.Rename(key+".away", key))

	// The stopped hub is still whole, so its snapshot has the later write. That goes through a pipe.
	saveStopped := func() (content string, revision int64) {
		content = harness.RunBerth(t, "snapshot", "save", "-", "--data-dir", dir).Succeeded(t)
		read, err := snapshot.Read(strings.NewReader(content))
		f.Must(err)
		return content, read.Revision
	}
	piped, revision := saveStopped()
	_, next := saveStopped()
	f.Must(harness.Equal("the revision after a save, which must not upgrade the hub", next, revision))
	restore := harness.Command(t.TempDir(), harness.Berth(), "snapshot", "restore", "-", "--data-dir", dir, "--replace")
	restore.Stdin = strings.NewReader(piped)
	f.Must(harness.Contains(harness.RunCommand(t, restore).Succeeded(t), "The hub that was there is now in "+dir))
	kept, err := filepath.Glob(filepath.Join(dir, "replaced-*"))
	f.Must(err, harness.Equal("kept hubs", len(kept), 1))
	for _, dir := range []string{kept[0], dir} {
		*f.Hub = *harness.MustUp(t, dir, "--controllers=none")
		f.Must(harness.Equal("ConfigMaps in "+dir, f.configMaps(), []string{"later"}))
	}
}
