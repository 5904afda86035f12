package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAdoptionCanBeCutOffAnywhere(t *testing.T) {
	write := func(dir, content string) error {
		return errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "table"), []byte(content), 0o600))
	}
	for name, c := range map[string]struct {
		crash func(*volume) error
		want  string
	}{
		"before it is asked for": {nil, "old"},
		"at once":                {func(*volume) error { return nil }, "restored"},
		"with the old data gone": {func(v *volume) error { return os.RemoveAll(v.dataDir()) }, "restored"},
		"with the new in place": {func(v *volume) error {
			return errors.Join(os.RemoveAll(v.dataDir()), os.Rename(v.berthPath(stagedDir), v.dataDir()))
		}, "restored"},
		"after a late cancel": {func(v *volume) error { return v.dropStaged("r") }, "restored"},
	} {
		dir := t.TempDir()
		err := write(filepath.Join(dir, "data"), "old")
		v, openErr := openVolume(t.Context(), dir)
		if err := errors.Join(err, openErr, write(v.berthPath(workDir), "restored"), v.stage("r", v.berthPath(workDir))); err != nil {
			t.Fatal(err)
		}
		if c.crash != nil {
			_, err = v.adopt("r")
			err = errors.Join(err, c.crash(v))
		}
		if err := errors.Join(err, v.lock.Unlock()); err != nil {
			t.Fatal(err)
		}
		v, err = openVolume(t.Context(), dir)
		if err == nil {
			err = v.finishAdopting()
		}
		got, _ := os.ReadFile(filepath.Join(v.dataDir(), "table"))
		if err != nil || string(got) != c.want || !v.isSeeded() || (v.record().Restored == "r") != (c.want == "restored") {
			t.Errorf("%s: the data is %q, and the record %+v: %v", name, got, v.record(), err)
		}
	}
}

func TestAdoptionKeepsTheDataIfTheStagedFolderCannotBeChecked(t *testing.T) {
	v := startPrimary(t, t.TempDir()).volume
	must(t, os.Mkdir(v.berthPath(workDir), 0o700), v.stage("r", v.berthPath(workDir)))
	_, err := v.adopt("r")
	// The last attempt was cut off after its rename.
	must(t, err, os.Rename(v.berthPath(stagedDir), v.dataDir()))
	// With a file in place of berth/, looking for staged/ fails, and not with "not found".
	must(t, os.RemoveAll(v.berthPath("")), os.WriteFile(v.berthPath(""), nil, 0o600))
	if err := v.finishAdopting(); err == nil {
		t.Error("the adoption reports no error")
	}
	if _, err := os.Stat(v.dataDir()); err != nil {
		t.Errorf("the restored data is gone: %v", err)
	}
}

func TestAdoptionTakesOnlyTheNamedRestoreAndKeepsTheEpoch(t *testing.T) {
	v := startPrimary(t, t.TempDir()).volume
	must(t, v.update(func(r *record) { r.Epoch = 3 }), os.Mkdir(v.berthPath(workDir), 0o700), v.stage("r", v.berthPath(workDir)))
	if _, err := v.adopt("another"); err == nil || v.record().Adopting {
		t.Errorf("another restore gives %v, and the record %+v", err, v.record())
	}
	_, err := v.adopt("r")
	must(t, err, v.finishAdopting())
	if got := v.record(); got.Restored != "r" || got.Epoch != 3 {
		t.Errorf("the record is %+v", got)
	}
}
