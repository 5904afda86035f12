package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"berth.dev/berth/internal/instance/mysql/member"
)

// smallVolume runs the test again in namespaces of its own. That run gets the path of a tmpfs, and the first gets none.
func smallVolume(t *testing.T, size string) string {
	t.Helper()
	const variable = "BERTH_TEST_VOLUME"
	if dir := os.Getenv(variable); dir != "" {
		if err := syscall.Mount("small", dir, "tmpfs", 0, "size="+size); err != nil {
			t.Skip("this user may not mount a tmpfs: ", err)
		}
		must(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
		return dir
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	switch {
	case cmd.Process == nil || strings.Contains(string(output), "--- SKIP"):
		t.Skipf("it needs a user namespace: %v\n%s", err, output)
	case err != nil || !strings.Contains(string(output), "--- PASS"):
		t.Fatalf("%v\n%s", err, output)
	}
	return ""
}

// fill takes all the space that is free, as a mysqld that waits for some does.
func fill(t *testing.T, v *volume) {
	t.Helper()
	file, err := os.CreateTemp(v.dataDir(), "binlog")
	must(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func TestAMemberOnAFullVolumeIsFencedAndEmptied(t *testing.T) {
	dir := smallVolume(t, "1m")
	if dir == "" {
		return
	}
	i := startPrimary(t, dir)
	// The epoch's digits make the record longer.
	for _, epoch := range []int64{2, 3, 1000} {
		fill(t, i.volume)
		must(t, command(t, i, member.Fence, epoch))
		wantFenced(t, i)
		must(t, i.volume.lock.Close())
		i = startPrimary(t, dir)
		wantRefusedAsEarlier(t, i, epoch-1)
	}
	if stored := i.volume.record(); stored.Format != 1 || stored.Disposable {
		t.Fatalf("the record is %+v", stored)
	}
	must(t, command(t, i, member.Discard, 1001), i.volume.lock.Close())
	if startPrimary(t, dir).volume.isSeeded() {
		t.Fatal("the data is not marked to be replaced")
	}
}

func TestBallastIsGivenUpWhenTheVolumeIsFull(t *testing.T) {
	dir := smallVolume(t, "160m")
	if dir == "" {
		return
	}
	i := startPrimary(t, dir)
	for name, step := range map[string]func(){
		"a command":         func() { must(t, command(t, i, member.Fence, 2)) },
		"a start of mysqld": i.volume.adjustBallast,
	} {
		i.volume.adjustBallast()
		fill(t, i.volume)
		step()
		freed := i.volume.disk().Free
		i.volume.adjustBallast()
		if kept := i.volume.disk().Free; freed < 15<<20 || kept != freed {
			t.Errorf("after %s, %d bytes are free, and %d after the next start", name, freed, kept)
		}
		must(t, os.RemoveAll(i.volume.dataDir()), os.Mkdir(i.volume.dataDir(), 0o700))
	}
}
