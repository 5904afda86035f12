package controlplane

import (
	"context"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/backend"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/snapshot"
)

const (
	// batchSize keeps a transaction within what etcd takes.
	batchSize = 512 << 10
	eventTTL  = time.Hour
)

// RestoreSnapshot makes the store of a directory that has none.
func RestoreSnapshot(ctx context.Context, dir datadir.Dir, from *snapshot.Snapshot, log io.Writer) error {
	empty, err := startStore(ctx, dir.Store(), log)
	if err != nil {
		return err
	}
	empty.stop()
	// Clients remember revisions of the lost hub, and of earlier restores. Above all of those, every watch must list again and every
	// guarded write fails. No hub makes a write each microsecond, and the second term is for a clock that is wrong.
	if err := skipTo(dir.Store(), max(time.Now().UnixMicro(), from.Revision+1e9)); err != nil {
		return err
	}
	s, err := startStore(ctx, dir.Store(), log)
	if err != nil {
		return err
	}
	defer s.stop()
	return s.runUnlessBroken(func() error { return putAll(ctx, s.etcd.Server, from) })
}

// skipTo marks a stopped store as compacted up to the revision, from which it then counts on.
func skipTo(folder string, revision int64) error {
	database := backend.NewDefaultBackend(zap.NewNop(), etcddir.ToBackendFileName(folder))
	tx := database.BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, revision)
	mvcc.UnsafeSetFinishedCompact(tx, revision)
	tx.Unlock()
	database.ForceCommit()
	return database.Close()
}

func putAll(ctx context.Context, server *etcdserver.EtcdServer, from *snapshot.Snapshot) error {
	lease, err := server.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(eventTTL.Seconds())})
	if err != nil {
		return err
	}
	var batch []*pb.RequestOp
	size := 0
	flush := func() (err error) {
		if len(batch) > 0 {
			_, err = server.Txn(ctx, &pb.TxnRequest{Success: batch})
		}
		batch, size = nil, 0
		return err
	}
	err = from.Entries(func(entry snapshot.Entry) error {
		if size+len(entry.Key)+len(entry.Value) > batchSize {
			if err := flush(); err != nil {
				return err
			}
		}
		put := &pb.PutRequest{Key: []byte(entry.Key), Value: entry.Value}
		if entry.Expires {
			put.Lease = lease.ID
		}
		batch = append(batch, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
		size += len(entry.Key) + len(entry.Value)
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
