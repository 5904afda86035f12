package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func hubFiles(key string) map[string][]byte {
	return map[string][]byte{"format": []byte("1\n"), "pki/ca.key": []byte(key)}
}

func makeStore(draft Dir) error { return os.Mkdir(draft.Store(), 0o700) }

func keyIn(d Dir) string {
	content, _ := os.ReadFile(filepath.Join(d.Keys(), "ca.key"))
	return string(content)
}

func TestRestoreNeverLosesAHub(t *testing.T) {
	d := Dir(filepath.Join(t.TempDir(), "new"))
	if kept, err := d.Restore(hubFiles("first"), false, makeStore); err != nil || kept != "" || keyIn(d) != "first" {
		t.Fatalf("into a new directory: kept %q, key %q: %v", kept, keyIn(d), err)
	}
	_, err := d.Restore(hubFiles("second"), false, makeStore)
	if err == nil || !strings.Contains(err.Error(), "--replace") || keyIn(d) != "first" {
		t.Errorf("over a hub: key %q: %v", keyIn(d), err)
	}
	failure := errors.New("it does not start")
	if _, err := d.Restore(hubFiles("second"), true, func(Dir) error { return failure }); !errors.Is(err, failure) || keyIn(d) != "first" {
		t.Errorf("with a draft that fails: key %q: %v", keyIn(d), err)
	}
	release, err := d.Acquire()
	if err != nil {
		t.Fatal(err)
	}
	_, err = d.Restore(hubFiles("second"), true, makeStore)
	if err == nil || !strings.Contains(err.Error(), "in use") || keyIn(d) != "first" {
		t.Errorf("under a running berth: key %q: %v", keyIn(d), err)
	}
	release()
	if err := d.SaveAddress(Address{Listen: "127.0.0.1:1"}); err != nil {
		t.Fatal(err)
	}
	kept, err := d.Restore(hubFiles("second"), true, makeStore)
	address, _ := d.Address()
	if err != nil || keyIn(d) != "second" || address.Listen != "" || keyIn(Dir(kept)) != "first" {
		t.Errorf("with replace: key %q, address %q, kept key %q: %v", keyIn(d), address.Listen, keyIn(Dir(kept)), err)
	}
	if _, err := os.Stat(d.join(draftFolder)); err == nil {
		t.Error("the draft was left")
	}
}

func TestRestoredKeysArePrivateAndAHubEvenWithoutTheirStore(t *testing.T) {
	d := Dir(t.TempDir())
	if _, err := d.Restore(hubFiles("first"), false, func(Dir) error { return nil }); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(d.Keys(), "ca.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key is %v: %v", info, err)
	}
	if _, err := d.Restore(hubFiles("second"), false, makeStore); err == nil || keyIn(d) != "first" {
		t.Errorf("key %q: %v", keyIn(d), err)
	}
}

func TestSomeoneElsesFilesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"kubeconfig", "format", "release", "release/notes", "address.json", "pki/mine", "etcd/mine"} {
		d := Dir(t.TempDir())
		if err := errors.Join(os.MkdirAll(filepath.Dir(d.join(name)), 0o700), os.WriteFile(d.join(name), []byte("mine"), 0o600)); err != nil {
			t.Fatal(err)
		}
		_, restored := d.Restore(hubFiles("key"), true, makeStore)
		_, acquired := d.Acquire()
		entries, _ := os.ReadDir(string(d))
		if content, _ := os.ReadFile(d.join(name)); restored == nil || acquired == nil || string(content) != "mine" || len(entries) != 1 {
			t.Errorf("%s holds %q among %d entries, after the errors %v and %v", name, content, len(entries), restored, acquired)
		}
	}
}

func TestARestoreThatWasKilledCanBeRunAgain(t *testing.T) {
	d := Dir(t.TempDir())
	if err := errors.Join(Dir(d.join(draftFolder)).writeDraft(hubFiles("draft")), makeStore(d)); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Acquire(); err == nil {
		t.Error("half a hub is opened")
	}
	if _, err := d.Restore(hubFiles("key"), true, makeStore); err != nil || keyIn(d) != "key" {
		t.Errorf("key %q: %v", keyIn(d), err)
	}
}

func TestFilesOfASnapshotStayInTheDirectory(t *testing.T) {
	for _, name := range []string{"../outside", "pki/../../outside", "/etc/outside", "pki/../pki/x", "pki/a/b", "pki", "lock", "etcd/member"} {
		files := hubFiles("key")
		files[name] = nil
		if CheckPersistentFiles(files) == nil {
			t.Errorf("%s is taken", name)
		}
	}
	files := hubFiles("key")
	if err := CheckPersistentFiles(files); err != nil {
		t.Error(err)
	}
	files["release"] = []byte("v1.3.0\n")
	if newer, same := checkPersistentFiles(files, "v1.2.9"), checkPersistentFiles(files, "v1.3.0"); newer == nil || same != nil {
		t.Errorf("from a newer release: %v; from the same: %v", newer, same)
	}
	files["format"] = []byte("3\n")
	if err := CheckPersistentFiles(files); err == nil || !strings.Contains(err.Error(), "use a newer berth") {
		t.Errorf("a newer format: %v", err)
	}
}
