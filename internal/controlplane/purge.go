package controlplane

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"berth.dev/berth/internal/runtime/fsutil"
)

// replaceUnlessChanged leaves the key alone if someone has written it since it was read.
func (s *store) replaceUnlessChanged(ctx context.Context, read *mvccpb.KeyValue, content []byte) error {
	_, err := s.etcd.Server.Txn(ctx, putIfAt(read.Key, read.ModRevision, content))
	return err
}

func putIfAt(key []byte, revision int64, content []byte) *pb.TxnRequest {
	return &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}},
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: content}}}},
	}
}

func (s *store) compactAll(ctx context.Context) error {
	_, err := s.etcd.Server.Compact(ctx, &pb.CompactionRequest{Revision: s.etcd.Server.KV().Rev(), Physical: true})
	if errors.Is(err, mvcc.ErrCompacted) {
		return nil
	}
	return err
}

func (s *store) defragment() error {
	if err := s.etcd.Server.Defragment(); err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	// etcd renames the new file into place, and does not make that last.
	return fsutil.Sync(filepath.Dir(etcddir.ToBackendFileName(s.folder)))
}

func (s *store) logSegments() ([]string, error) {
	return fileutil.ReadDir(etcddir.ToWALDir(s.folder), fileutil.WithExt(".wal"))
}

// purgeHistory leaves no earlier version of any object in etcd's files: not in its history, its free pages or its log.
func (s *store) purgeHistory(ctx context.Context) error {
	if err := s.compactAll(ctx); err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	if err := s.defragment(); err != nil {
		return err
	}
	old, err := s.logSegments()
	if err != nil {
		return err
	}
	var failure error
	err = pollUntil(ctx, func() bool {
		var isGone bool
		isGone, failure = s.pushOutOfLog(ctx, old[len(old)-1])
		return isGone || failure != nil
	})
	return errors.Join(failure, err)
}

// pushOutOfLog takes one step towards the removal of the segment. etcd begins a new one only when the last is full,
// so this fills them with writes whose condition never holds, which go to the log and not to the database.
func (s *store) pushOutOfLog(ctx context.Context, segment string) (isGone bool, _ error) {
	segments, err := s.logSegments()
	position := slices.Index(segments, segment)
	if err != nil || position < 0 {
		return err == nil, err
	}
	var filler []byte
	if newer := len(segments) - 1 - position; newer < keptSegments {
		filler = make([]byte, mib)
	} else {
		// etcd lets go of old segments at the first write after this.
		s.etcd.Server.ForceSnapshot()
	}
	_, err = s.etcd.Server.Txn(ctx, putIfAt([]byte("filler"), -1, filler))
	return false, err
}
