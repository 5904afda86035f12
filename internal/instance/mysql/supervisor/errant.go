package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/runtime/fsutil"
)

var errNotLogged = errors.New("the binary logs do not have them all")

// extent is a range of bytes in a binary log.
type extent struct{ from, to int64 }

// saveErrantTransactions copies a set's transactions out of the binary logs, into files that mysqlbinlog reads.
func (i *instance) saveErrantTransactions(ctx context.Context, errant gtid.Set, v observation) (dir string, _ error) {
	logs, err := i.binaryLogs(ctx)
	if err != nil {
		return "", err
	}
	dir = i.volume.berthPath("tails/" + v.UUID)
	if err := os.MkdirAll(dir, 0o770); err != nil {
		return "", err
	}
	gtidsFile := filepath.Join(dir, "gtids.txt")
	if err := os.WriteFile(gtidsFile, []byte(errant.String()+"\n"), 0o660); err != nil {
		return "", err
	}
	missing := errant
	for n := len(logs) - 1; n >= 0 && !missing.Minus(v.Purged).IsZero(); n-- {
		extents, found, err := i.findTransactions(ctx, logs[n], errant)
		if err == nil && !found.IsZero() {
			err = copyExtents(filepath.Join(dir, logs[n]), filepath.Join(i.volume.dataDir(), logs[n]), extents)
		}
		if err != nil {
			return "", err
		}
		missing = missing.Minus(found)
	}
	for _, path := range []string{gtidsFile, dir, filepath.Dir(dir), i.volume.berthPath("")} {
		if err := fsutil.Sync(path); err != nil {
			return dir, err
		}
	}
	if !missing.IsZero() {
		return dir, errNotLogged
	}
	return dir, nil
}

func (i *instance) binaryLogs(ctx context.Context) (names []string, _ error) {
	rows, err := i.server.db.QueryContext(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name, size, encrypted string
		if err := rows.Scan(&name, &size, &encrypted); err != nil {
			return nil, err
		}
		if encrypted == "Yes" {
			return nil, fmt.Errorf("%s is encrypted: %w", name, errNotLogged)
		}
		names = append(names, name)
	}
	return names, rows.Err()
}

// findTransactions returns the extents of a log's header, and of the wanted transactions in it.
func (i *instance) findTransactions(ctx context.Context, log string, wanted gtid.Set) (extents []extent, found gtid.Set, _ error) {
	rows, err := i.server.db.QueryContext(ctx, "SHOW BINLOG EVENTS IN ?", log)
	if err != nil {
		return nil, found, err
	}
	defer rows.Close()
	const untilEnd = -1
	extents = []extent{{0, untilEnd}}
	for rows.Next() {
		var name, kind, server, end, info string
		var position int64
		if err := rows.Scan(&name, &position, &kind, &server, &end, &info); err != nil {
			return nil, found, err
		}
		if !strings.HasPrefix(kind, "Gtid") && kind != "Rotate" && kind != "Stop" {
			continue
		}
		if last := &extents[len(extents)-1]; last.to == untilEnd {
			last.to = position
		}
		// It reads SET @@SESSION.GTID_NEXT= 'UUID:N'.
		if quoted := strings.Split(info, "'"); strings.HasPrefix(kind, "Gtid") && len(quoted) > 1 {
			if one, err := gtid.Parse(quoted[1]); err == nil && wanted.Contains(one) {
				extents = append(extents, extent{position, untilEnd})
				found = found.Union(one)
			}
		}
	}
	if last := &extents[len(extents)-1]; last.to == untilEnd {
		last.to = 1 << 62
	}
	return extents, found, rows.Err()
}

func copyExtents(to, from string, extents []extent) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o660)
	if err != nil {
		return err
	}
	for _, e := range extents {
		if err == nil {
			_, err = io.Copy(target, io.NewSectionReader(source, e.from, e.to-e.from))
		}
	}
	return errors.Join(err, target.Sync(), target.Close())
}
