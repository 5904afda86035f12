package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/google/renameio/v2"
	"github.com/robfig/cron/v3"

	"berth.dev/berth/internal/runtime/fsutil"
)

const (
	nameTimeLayout = "20060102-150405"
	extension      = ".snapshot"
	ageExtension   = ".age"
)

// Schedule says when and where a hub saves snapshots of itself.
type Schedule struct {
	// When is nil if it saves one only before an upgrade.
	When   cron.Schedule
	Folder string
	// Keep is how many scheduled snapshots stay.
	Keep       int
	Recipients []age.Recipient
}

// Save writes the content to a file whose name has the prefix and the time, and returns its path.
func (s *Schedule) Save(prefix string, now time.Time, content []byte) (string, error) {
	content, err := Encrypt(content, s.Recipients)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(s.Folder, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(s.Folder, prefix+now.UTC().Format(nameTimeLayout)+extension)
	if len(s.Recipients) > 0 {
		path += ageExtension
	}
	return path, WriteFile(path, content)
}

// WriteFile replaces a file only once the new one is whole and on disk.
func WriteFile(path string, content []byte) error {
	folder := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(folder), renameio.WithStaticPermissions(0o600)); err != nil {
		return err
	}
	return fsutil.Sync(folder)
}

// IsDue also holds for a time that was missed while the hub was stopped, and before the first snapshot.
func (s *Schedule) IsDue(prefix string, now time.Time) (bool, error) {
	files, err := s.list(prefix, now)
	if err != nil || len(files) == 0 {
		return err == nil, err
	}
	return !s.When.Next(files[len(files)-1].savedAt).After(now), nil
}

// Prune deletes the oldest files with the prefix, past those to keep. It touches no other file.
func (s *Schedule) Prune(prefix string, now time.Time) error {
	files, err := s.list(prefix, now)
	for _, file := range files[:max(len(files)-s.Keep, 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(s.Folder, file.name)))
	}
	return err
}

type savedFile struct {
	name    string
	savedAt time.Time
}

// list returns the oldest first. It leaves out those from the future, which a wrong clock has named:
// they would hold up the schedule, and have every new snapshot pruned in their place.
func (s *Schedule) list(prefix string, now time.Time) ([]savedFile, error) {
	entries, err := os.ReadDir(s.Folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []savedFile
	for _, entry := range entries {
		rest, hasPrefix := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ageExtension), prefix)
		savedAt, err := time.Parse(nameTimeLayout+extension, rest)
		if hasPrefix && err == nil && !savedAt.After(now) {
			files = append(files, savedFile{name: entry.Name(), savedAt: savedAt})
		}
	}
	slices.SortFunc(files, func(a, b savedFile) int { return a.savedAt.Compare(b.savedAt) })
	return files, nil
}
