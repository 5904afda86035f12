package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/binlog"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// maxSegment is where a segment is cut, after the transaction that passes it.
const maxSegment = 128 << 20

// archiver has what berth last asked, which holds while berth is away, and how that is going.
type archiver struct {
	// busy is held for a round.
	busy sync.Mutex

	mu     sync.Mutex
	wanted member.Archiving
	state  member.ArchiveState
}

func (a *archiver) configure(wanted member.Archiving) member.ArchiveState {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !reflect.DeepEqual(a.wanted.To, wanted.To) {
		a.state = member.ArchiveState{}
	}
	a.wanted = wanted
	return a.state
}

func (a *archiver) current() (member.Archiving, member.ArchiveState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.wanted, a.state
}

func (a *archiver) isOwing(r run) bool {
	wanted, _ := a.current()
	return r.wrote && wanted.To != nil
}

// archiveLast is tried once: a store that is away must not keep a restore from the cluster. The archive then shows a gap.
func (i *instance) archiveLast(ctx context.Context) error {
	defer i.edit(func() { i.wrote = false })
	wanted, state := i.archiver.current()
	if wanted.To == nil || !i.current().wrote {
		return nil
	}
	s := &shipping{instance: i, to: *wanted.To, restarts: i.server.state().restarts, isLast: true}
	return s.round(ctx, nil, &state)
}

// shipping is one spell of archiving, by one run of mysqld as the primary.
type shipping struct {
	*instance

	to       member.Location
	restarts int
	// isLast is for a round after writes have ended.
	isLast bool
	shelf  archive.Repository
	// last is the end of the archive.
	last archive.Segment
	// The next transaction is at offset in log, and comes after those of behind.
	log    string
	offset int64
	behind gtid.Set
	pruned time.Time
}

// keepArchiving sends only what a primary that takes writes has committed, so never a tail that a failover could drop.
func (i *instance) keepArchiving(ctx context.Context) {
	var s *shipping
	var began time.Time
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		wanted, state := i.archiver.current()
		restarts := i.server.state().restarts
		if wanted.To == nil || !i.current().opened {
			s, began = nil, time.Time{}
			i.archiver.mu.Lock()
			i.archiver.state = member.ArchiveState{}
			i.archiver.mu.Unlock()
			continue
		}
		if s != nil && (s.restarts != restarts || !reflect.DeepEqual(s.to, *wanted.To)) {
			s, began = nil, time.Time{}
		}
		if time.Since(began) < wanted.Interval {
			continue
		}
		began = time.Now()
		if s == nil {
			s = &shipping{instance: i, to: *wanted.To, restarts: restarts}
		}
		if err := s.round(ctx, wanted.Keep, &state); err != nil {
			slog.Warn("The binary logs are not archived", "error", err)
			s, state.Fault = nil, err.Error()
		}
		i.archiver.mu.Lock()
		i.archiver.state = state
		i.archiver.mu.Unlock()
	}
}

func (s *shipping) round(ctx context.Context, keep *member.Keep, state *member.ArchiveState) error {
	s.archiver.busy.Lock()
	defer s.archiver.busy.Unlock()
	now, v := time.Now().UTC(), s.observe(ctx)
	if !v.Running || (!v.Writable && !s.isLast) || s.server.state().restarts != s.restarts {
		return nil
	}
	logs, err := s.binaryLogs(ctx)
	if errors.Is(err, errNotLogged) {
		return errors.New("binlog_encryption must be off: use the archive's own encryption")
	}
	if err == nil && !slices.Contains(logs, s.log) {
		err = s.resume(ctx, logs)
	}
	if err != nil {
		return err
	}
	// What was imported with gtid_purged is in no log, and must show as a gap.
	s.behind = s.behind.Union(v.Purged)
	for n := slices.Index(logs, s.log); n < len(logs); {
		switch full, ended, err := s.ship(ctx, v.Executed, now); {
		case err != nil:
			return fmt.Errorf("%s: %w", s.log, err)
		case full:
		case ended && n+1 < len(logs):
			n++
			s.log, s.offset = logs[n], 0
		default:
			n = len(logs)
		}
	}
	if !s.behind.Equal(s.last.After) || s.restore() != s.last.Restore {
		if err := s.append(ctx, archive.Segment{From: now, Until: now, Before: s.behind, After: s.behind}, nil); err != nil {
			return err
		}
	}
	if err := s.shelf.SetHead(ctx, s.last, now); err != nil {
		return err
	}
	*state = (member.ArchiveState{Unbroken: s.last.Unbroken, Until: now})
	if keep == nil || keep.Since.Equal(s.pruned) {
		return nil
	}
	s.pruned = keep.Since
	if err := s.shelf.Prune(ctx, *keep); err != nil {
		slog.Warn("Old binary logs stay in the archive", "error", err)
	}
	return nil
}

// resume finds the latest log before which all is archived.
func (s *shipping) resume(ctx context.Context, logs []string) (err error) {
	s.shelf, err = archive.Open(s.to, archive.LogsOf(s.Cluster))
	if err != nil {
		return err
	} else if s.last, err = s.shelf.Resume(ctx); err != nil {
		return err
	}
	for _, log := range slices.Backward(logs) {
		var name, position, kind, server, end string
		var previous []byte
		if err := s.server.db.QueryRowContext(ctx, "SHOW BINLOG EVENTS IN ? LIMIT 1, 1", log).Scan(&name, &position, &kind, &server, &end, &previous); err != nil {
			return err
		} else if err := s.behind.UnmarshalText(previous); err != nil || !strings.HasPrefix(kind, "Previous_gtids") {
			return fmt.Errorf("%s does not begin with the GTIDs before it", log)
		}
		s.log, s.offset = log, 0
		if s.last.After.Contains(s.behind) {
			break
		}
	}
	return nil
}

// ship archives the next stretch of the log. It stops when the segment is full, at the log's end, or at a transaction that is not committed.
func (s *shipping) ship(ctx context.Context, committed gtid.Set, now time.Time) (full, ended bool, _ error) {
	file, err := os.Open(filepath.Join(s.volume.data(), s.log))
	if err != nil {
		return false, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, false, err
	}
	var segment archive.Segment
	var start int64
	ended = true
	for transaction, err := range binlog.Transactions(file, s.offset, info.Size()) {
		if err != nil {
			return false, false, err
		}
		full = start > 0 && s.offset-start > maxSegment
		if full || !committed.Contains(transaction.GTID) {
			ended = false
			break
		}
		if start == 0 && !s.last.After.Contains(transaction.GTID) {
			start, segment.From, segment.Before = transaction.Start, transaction.Committed, s.behind
		}
		s.offset, s.behind, segment.Until = transaction.End, s.behind.Union(transaction.GTID), transaction.Committed
	}
	if start == 0 {
		return false, ended, nil
	}
	segment.After = s.behind
	if s.behind.Contains(committed) {
		segment.Until = now
	}
	return full, ended, s.append(ctx, segment, func(w io.Writer) error {
		preamble, err := binlog.Preamble(file)
		if err == nil {
			_, err = w.Write(preamble)
		}
		if err == nil {
			_, err = io.CopyN(w, io.NewSectionReader(file, start, s.offset-start), s.offset-start)
		}
		return err
	})
}

// restore is known to the member that adopted the data, which is the first primary after it.
func (s *shipping) restore() string { return cmp.Or(s.volume.record().Restored, s.last.Restore) }

func (s *shipping) append(ctx context.Context, segment archive.Segment, produce func(io.Writer) error) error {
	segment.Restore = s.restore()
	segment.Unbroken = s.last.Unbroken
	if !s.last.After.Contains(segment.Before) {
		slog.Warn("The archive has a gap, so only later backups can be brought forward", "lacks", segment.Before.Minus(s.last.After))
		segment.Unbroken = segment.From
	}
	// The order of the segments is that of this time, whatever the members' clocks say.
	if !segment.Until.After(s.last.Until) {
		segment.Until = s.last.Until.Add(time.Microsecond)
	}
	s.last = segment
	return s.shelf.Append(ctx, segment, produce)
}
