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
		"with the old data gone": {func(v *volume) error { return os.RemoveAll(v.data()) }, "restored"},
		"with the new in place": {func(v *volume) error {
			return errors.Join(os.RemoveAll(v.data()), os.Rename(v.own(stagedDir), v.data()))
		}, "restored"},
		"after a late cancel": {func(v *volume) error { return v.dropStaged("r") }, "restored"},
	} {
		dir := t.TempDir()
		err := write(filepath.Join(dir, "data"), "old")
		v, openErr := openVolume(t.Context(), dir)
		if err := errors.Join(err, openErr, write(v.own(workDir), "restored"), v.stage("r", v.own(workDir))); err != nil {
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
		got, _ := os.ReadFile(filepath.Join(v.data(), "table"))
		if err != nil || string(got) != c.want || !v.isSeeded() || (v.record().Restored == "r") != (c.want == "restored") {
			t.Errorf("%s: the data is %q, and the record %+v: %v", name, got, v.record(), err)
		}
	}
}
