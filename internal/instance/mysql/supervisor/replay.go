package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/binlog"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Archived logs are applied as a replica's relay logs, since not every image has mysqlbinlog.
const (
	replayFiles = "relay-replay"
	// replayBatch bounds the logs that are on the volume at a time.
	replayBatch = 256 << 20
)

// fetchedLog is a segment on the volume, which has passed its checksum.
type fetchedLog struct {
	*os.File

	transactions iter.Seq2[binlog.Transaction, error]
}

// withSegment downloads a segment to the volume, and calls do with it.
func (i *instance) withSegment(ctx context.Context, plan *recoveryPlan, segment archive.Segment, do func(*fetchedLog) error) error {
	file, err := os.Create(i.volume.berthPath(workDir + "/segment"))
	if err != nil {
		return err
	}
	defer file.Close()
	var size int64
	err = plan.logs.ReadSegment(ctx, segment, func(r io.Reader) (err error) {
		size, err = io.Copy(struct{ io.Writer }{file}, r)
		return err
	})
	if err != nil {
		return err
	}
	return do(&fetchedLog{File: file, transactions: binlog.Transactions(file, 0, size)})
}

// replay applies archived binary logs to the recovery server, which starts with the transactions in have.
func (i *instance) replay(ctx context.Context, s *recoveryServer, plan *recoveryPlan, have gtid.Set) error {
	if err := plan.checkStart(have); err != nil {
		return err
	}
	route, err := archive.SegmentsToReplay(plan.segments, have, plan.wanted, plan.Force)
	if err != nil {
		return err
	}
	var batch []string
	var size int64
	for n, segment := range route {
		i.tasks.report("replaying binary logs, %d of %d", n+1, len(route))
		name := fmt.Sprintf("./%s.%06d", replayFiles, len(batch)+1)
		err := i.withSegment(ctx, plan, segment, func(log *fetchedLog) error {
			written, err := plan.filter(log, filepath.Join(s.dir, name), &have)
			batch = append(batch, name)
			size += written
			return err
		})
		if err == nil && (size > replayBatch || n == len(route)-1) {
			err = s.apply(ctx, batch, have)
			batch, size = nil, 0
		}
		if err != nil {
			return err
		}
	}
	if lacking := plan.wanted.Minus(have); !lacking.IsZero() {
		return member.Fail("ArchiveDamaged", "the archived logs lack %s, which their index lists", lacking)
	}
	return nil
}

// filter writes the transactions that are wanted and not had, and adds them to have.
func (plan *recoveryPlan) filter(log *fetchedLog, path string, have *gtid.Set) (size int64, _ error) {
	preamble, err := binlog.Preamble(log)
	if err != nil {
		return 0, err
	}
	extents := []extent{{0, int64(len(preamble))}}
	var skipped gtid.Set
	for transaction, err := range log.transactions {
		last := &extents[len(extents)-1]
		switch {
		case err != nil:
			return 0, err
		case have.Contains(transaction.GTID):
			continue
		case !plan.wanted.Contains(transaction.GTID):
			skipped = skipped.Union(transaction.GTID)
			continue
		case !skipped.IsZero() && !plan.Force:
			return 0, archive.LeftOut(skipped)
		case last.to == transaction.Start:
			last.to = transaction.End
		default:
			extents = append(extents, extent{transaction.Start, transaction.End})
		}
		*have = have.Union(transaction.GTID)
		size += transaction.End - transaction.Start
	}
	return size, copyExtents(path, log.Name(), extents)
}

const replayStatusQuery = `
	SELECT SERVICE_STATE = 'ON', (SELECT IFNULL(MAX(LAST_ERROR_NUMBER), 0) FROM performance_schema.replication_applier_status_by_worker)
	FROM performance_schema.replication_applier_status WHERE CHANNEL_NAME = 'replay'`

// apply has the server apply the files as relay logs, and returns once it has executed goal.
func (s *recoveryServer) apply(ctx context.Context, files []string, goal gtid.Set) error {
	index := strings.Join(files, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(s.dir, replayFiles+".index"), []byte(index), 0o640); err != nil {
		return err
	}
	const changeSource = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'none', RELAY_LOG_FILE = ?, RELAY_LOG_POS = 4 FOR CHANNEL 'replay'"
	if _, err := s.db.ExecContext(ctx, changeSource, files[0]); err != nil {
		return err
	}
	if _, err := s.db.ExecContext(ctx, "START REPLICA SQL_THREAD FOR CHANNEL 'replay'"); err != nil {
		return err
	}
	if err := s.waitUntilExecuted(ctx, goal); err != nil {
		return err
	}
	if _, err := s.db.ExecContext(ctx, "STOP REPLICA"); err != nil {
		return err
	}
	// Resetting the channel deletes its files.
	_, err := s.db.ExecContext(ctx, "RESET REPLICA ALL")
	return err
}

func (s *recoveryServer) waitUntilExecuted(ctx context.Context, goal gtid.Set) error {
	for {
		var running bool
		var number int
		statusErr := s.db.QueryRowContext(ctx, replayStatusQuery).Scan(&running, &number)
		have, haveErr := s.executed(ctx)
		if err := errors.Join(statusErr, haveErr); err != nil {
			return err
		}
		if have.Contains(goal) {
			return nil
		}
		if !running {
			// The server's own message quotes rows.
			return member.Fail("ReplayFailed", "the first of %s cannot be applied (MySQL error %d, see the pod's log): "+
				"choose an earlier target, or set pitr.force to skip errors", goal.Minus(have), number)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
