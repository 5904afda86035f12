package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/instance/mysql/store"
)

const (
	indexFolder = "index/"
	dataFolder  = "data/"
	// headName is rewritten while nothing happens, to tell that from an archive that has stopped.
	headName   = "head.json"
	nameLayout = "20060102T150405.000000Z"
	// clockSlack is more than members' clocks differ by.
	clockSlack = time.Hour
)

// LogsOf is the folder of one cluster's archive. The cluster is NAMESPACE/NAME.
func LogsOf(cluster string) string { return "binlogs/" + cluster }

// Segment is a stretch of a cluster's history. It has the whole history's GTIDs, so that
// segments need no numbers, and the branches that restores make cannot be mixed up.
type Segment struct {
	Format int `json:"format"`
	// From is when its first transaction was committed. Until is the time up to which there was none beyond After.
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`
	Before gtid.Set  `json:"before"`
	After  gtid.Set  `json:"after"`
	// Unbroken is the time since which the archive has had no gap.
	Unbroken time.Time `json:"unbroken,omitzero"`
	// Restore names the last one before it. Writes may be missing from the end of the history that one ended.
	Restore string `json:"restore,omitempty"`
	// Data is a binary log. It is nil if nothing was committed.
	Data *Blob `json:"data,omitempty"`
}

// Append stores a segment, with what produce writes, if that is set.
func (s Repository) Append(ctx context.Context, segment Segment, produce func(io.Writer) error) error {
	name := segment.Until.UTC().Format(nameLayout) + "-" + strings.ToLower(rand.Text()[:8])
	segment.Format = Format
	if produce != nil {
		blob, err := s.write(ctx, dataFolder+name+".binlog", produce)
		if err != nil {
			return err
		}
		segment.Data = &blob
	}
	return putJSON(ctx, s, indexFolder+name+".json", segment)
}

// SetHead notes that nothing was committed after the last segment, until a time.
func (s Repository) SetHead(ctx context.Context, last Segment, until time.Time) error {
	return putJSON(ctx, s, headName, Segment{Format: Format, From: until, Until: until, Before: last.After, After: last.After, Unbroken: last.Unbroken, Restore: last.Restore})
}

// Resume returns the end of the archive, or the zero Segment. It keeps the head, which the next would overwrite.
func (s Repository) Resume(ctx context.Context) (Segment, error) {
	names, err := s.List(ctx, indexFolder)
	if err != nil {
		return Segment{}, err
	}
	segments, hasHead, err := s.load(ctx, names[max(len(names)-1, 0):])
	if err != nil || len(segments) == 0 {
		return Segment{}, err
	}
	last := segments[len(segments)-1]
	if hasHead {
		err = s.Append(ctx, last, nil)
	}
	return last, err
}

// Segments returns, in order, all that a backup which was begun at a time may need.
func (s Repository) Segments(ctx context.Context, since time.Time) ([]Segment, error) {
	names, err := s.List(ctx, indexFolder)
	if err != nil {
		return nil, err
	}
	first, _ := slices.BinarySearch(names, indexFolder+since.Add(-clockSlack).UTC().Format(nameLayout))
	segments, _, err := s.load(ctx, names[max(first-1, 0):])
	return segments, err
}

// load adds the head, if that is later than the last of the named.
func (s Repository) load(ctx context.Context, names []string) (segments []Segment, hasHead bool, _ error) {
	segments = make([]Segment, len(names)+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, name := range append(slices.Clone(names), headName) {
		group.Go(func() (err error) {
			segments[i], err = getJSON[Segment](ctx, s, name)
			if errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, false, err
	}
	head := segments[len(names)]
	segments = slices.DeleteFunc(segments[:len(names)], func(segment Segment) bool { return segment.Format == 0 })
	if head.Format != 0 && (len(segments) == 0 || head.Until.After(segments[len(segments)-1].Until)) {
		return append(segments, head), true, nil
	}
	return segments, false, nil
}

// ReadSegment gives consume a binary log, which is not to be used after an error.
func (s Repository) ReadSegment(ctx context.Context, segment Segment, consume func(io.Reader) error) error {
	return s.read(ctx, *segment.Data, consume)
}

// Prune removes the oldest segments, for as long as no backup that is kept needs them.
func (s Repository) Prune(ctx context.Context, keep member.Keep) error {
	names, err := s.List(ctx, indexFolder)
	if err != nil {
		return err
	}
	// The last that could go stays, since it tells what the history was at the time of the backup.
	for i, name := range names {
		segment, err := getJSON[Segment](ctx, s, name)
		if err != nil || !isSpare(segment, keep) {
			return err
		}
		if i > 0 {
			former := strings.TrimSuffix(strings.TrimPrefix(names[i-1], indexFolder), "json")
			if err := s.removeAll(ctx, dataFolder+former); err != nil {
				return err
			} else if err := s.Remove(ctx, names[i-1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// isSpare also holds for a branch that a restore gave up well before the oldest backup.
func isSpare(segment Segment, keep member.Keep) bool {
	return segment.Until.Before(keep.Since) && (keep.Common.Contains(segment.After) || segment.Until.Before(keep.Since.Add(-clockSlack)))
}
