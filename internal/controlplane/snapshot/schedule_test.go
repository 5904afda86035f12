package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
)

func TestScheduleCatchesUpAndPrunesOnlyItsOwn(t *testing.T) {
	daily, err := cron.ParseStandard("CRON_TZ=UTC @daily")
	if err != nil {
		t.Fatal(err)
	}
	s := &Schedule{When: daily, Folder: t.TempDir(), Keep: 2}
	for _, name := range []string{"b-20300101-000000.snapshot", "a-20990101-000000.snapshot", "a-mine.snapshot"} {
		if err := os.WriteFile(filepath.Join(s.Folder, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The hub is stopped over the nights to the 3rd and the 4th.
	for _, hours := range []int{5, 23, 24, 25, 80, 81} {
		now := time.Date(2030, time.January, 1, hours, 0, 0, 0, time.UTC)
		isDue, err := s.IsDue("a-", now)
		if isDue {
			_, err = s.Save("a-", now, nil)
		}
		if err := errors.Join(err, s.Prune("a-", now)); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := fs.Glob(os.DirFS(s.Folder), "*")
	const want = "a-20300102-000000.snapshot a-20300104-080000.snapshot a-20990101-000000.snapshot a-mine.snapshot b-20300101-000000.snapshot"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}
