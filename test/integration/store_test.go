package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

func largeMap(name string, version int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"large": "true"}},
		Data:       map[string]string{"text": fmt.Sprint(version, strings.Repeat("x", 1_000_000))},
	}
}

// takesUnder checks the length of the files that match a pattern in etcd's folder.
func takesUnder(dir, pattern string, mebibytes int64) error {
	paths, err := filepath.Glob(filepath.Join(dir, "etcd", "member", pattern))
	var total int64
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	if total == 0 || total > mebibytes<<20 {
		return fmt.Errorf("%s takes %d MiB, not up to %d", pattern, total>>20, mebibytes)
	}
	return err
}

func TestTheStoreStaysWithinItsLimit(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	up := func(limit string) *harness.Hub {
		return harness.MustUpThrough(t, []string{"env", "BERTH_STORE_LIMIT=" + limit}, dir, "--controllers=none")
	}
	hub := up("96Mi")
	// berth may refuse a write until it has dropped history. etcd's alarm, which stops leases too, must never come.
	write := func(attempt func() error) {
		harness.Eventually(t, func() error {
			err := attempt()
			if strings.Contains(fmt.Sprint(err), "space exceeded") {
				t.Fatalf("etcd raised its alarm before berth refused: %v", err)
			}
			return err
		})
	}

	t.Log("an empty store has room for nearly seven eighths of the limit")
	harness.Eventually(t, func() error {
		_, line, _ := strings.Cut(scrape(t, hub.Process), "\nberth_store_room_bytes ")
		var room float64
		if _, err := fmt.Sscan(line, &room); err != nil || room < 76<<20 || room > 84<<20 {
			return fmt.Errorf("the room is %.0f bytes, and not 76 to 84 MiB", room)
		}
		return nil
	})

	t.Log("twice the limit is written to one object")
	harness.Must(t, hub.Client.Create(ctx, largeMap("churned", 0)))
	for version := range 192 {
		write(func() error { return hub.Client.Update(ctx, largeMap("churned", version)) })
	}
	harness.Eventually(t, func() error { return takesUnder(dir, "wal/*.wal", 40) })

	t.Log("objects that stay are refused in the end, and the error says why")
	stored := 0
	for ; stored < 72; stored++ {
		// An attempt that timed out may have been stored.
		write(func() error {
			return client.IgnoreAlreadyExists(hub.Client.Create(ctx, largeMap(fmt.Sprint("kept", stored), 0)))
		})
	}
	var refusal error
	for refusal == nil && stored < 105 {
		refusal = hub.Client.Create(ctx, largeMap(fmt.Sprint("kept", stored), 0))
		if refusal == nil {
			stored++
		}
	}
	harness.Must(t, harness.Contains(fmt.Sprint(refusal), "near its limit of 96 MiB", "delete objects", "BERTH_STORE_LIMIT"))

	t.Log("under a lower limit etcd raises its alarm, and berth still serves what is stored")
	hub.Stop(syscall.SIGKILL)
	hub = up("32Mi")
	harness.Must(t, hub.AwaitOutput("near its limit of 32 MiB"))
	kept := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	harness.Must(t, hub.Client.List(ctx, kept, client.HasLabels{"large"}))
	harness.Must(t, harness.Equal("objects", len(kept.Items), stored+1))
	harness.Eventually(t, func() error {
		labelled := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"a": "b"}}}
		return harness.Contains(fmt.Sprint(hub.Client.Update(ctx, labelled)), "space exceeded")
	})

	t.Log("after deleting, the file shrinks and the alarm clears")
	harness.Must(t, hub.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(metav1.NamespaceDefault), client.HasLabels{"large"}))
	harness.Eventually(t, func() error { return hub.Client.Create(ctx, largeMap("after", 0)) })
	harness.Must(t, hub.AwaitOutput("has room again"), takesUnder(dir, "snap/db", 48))
}

func TestANewerBerthsDirectoryIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	describe := func(dir string) (all []string) {
		harness.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				all = append(all, fmt.Sprint(path, info.Size(), info.Mode(), info.ModTime()))
			}
			return err
		}))
		return all
	}
	hub := harness.MustUp(t, harness.DataDir(t), "--controllers=none")
	harness.Must(t, hub.Await("it can be replaced", func() bool {
		_, missing := os.Stat(filepath.Join(hub.Dir, "replace.sock"))
		return missing == nil
	}), os.WriteFile(filepath.Join(hub.Dir, "format"), []byte("3\n"), 0o600))
	refuse := func(args ...string) {
		harness.RunBerth(t, harness.UpArgs(hub.Dir, args...)...).Refused(t, "has format 3", "use a newer berth")
	}

	t.Log("the one that runs there is not stopped")
	refuse("--replace")
	harness.Must(t, hub.Client.List(t.Context(), &corev1.NamespaceList{}), harness.Equal("it has ended", hub.Ended(), false))

	hub.Stop(syscall.SIGKILL)
	harness.Must(t, os.Remove(filepath.Join(hub.Dir, "lock")))
	before := describe(hub.Dir)
	refuse()
	refuse("--replace")
	harness.Must(t, harness.Equal("the files", describe(hub.Dir), before))
}

func TestUpRefusesABadSetting(t *testing.T) {
	t.Parallel()
	fixes := map[string]string{
		"BERTH_STORE_LIMIT=8":       "from 32Mi",
		"BERTH_STORE_LIMIT=lots":    "from 32Mi",
		"BERTH_CERTIFICATE_LIFE=1y": "such as 720h",
	}
	for setting, fix := range fixes {
		cmd := harness.Command(t.TempDir(), harness.Berth(), harness.UpArgs(t.TempDir())...)
		cmd.Env = append(cmd.Env, setting)
		name, _, _ := strings.Cut(setting, "=")
		harness.RunCommand(t, cmd).Refused(t, name, fix)
	}
}
