package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"berth.dev/berth/internal/controlplane/quota"
	"berth.dev/berth/internal/runtime/fsutil"
)

// overshoot puts etcd's alarm well after berth's refusal. The sizes that berth goes by leave out the writes of the last 100 ms.
const overshoot = 32 * mib

func init() { wal.SegmentSizeBytes = quota.WALSegment }

// usableSocket matches paths that fit a socket address on every system and need no escaping in a URL.
var usableSocket = regexp.MustCompile(`^[\w/.-]{1,100}$`)

// store is etcd. Its only listener is a socket in a folder that other users cannot enter.
type store struct {
	folder   string
	etcd     *embed.Etcd
	endpoint url.URL
	// socketFolder is set when the socket had to be put outside the data directory.
	socketFolder string
	// limit is the most that the database may take, in bytes.
	limit int64
	// broken ends, with the cause, when etcd meets a fault that it cannot go on from.
	broken     context.Context
	markBroken context.CancelCauseFunc
}

func startStore(ctx context.Context, folder string, log io.Writer) (*store, error) {
	limit, err := storeLimit()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	// A directory that was copied or restored may have lost its mode.
	if err := os.Chmod(folder, 0o700); err != nil {
		return nil, err
	}
	s := &store{folder: folder, limit: limit}
	s.broken, s.markBroken = context.WithCancelCause(context.Background())
	socket := filepath.Join(folder, "socket")
	if !usableSocket.MatchString(socket) {
		s.socketFolder, err = os.MkdirTemp("/tmp", "berth-")
		if err != nil {
			return nil, err
		}
		socket = filepath.Join(s.socketFolder, "socket")
	}
	s.endpoint = url.URL{Scheme: "unix", Path: socket}

	start := func() error { return s.start(ctx, folder, log) }
	if err := initializeAtomically(folder, func() error { return s.runUnlessBroken(start) }); err != nil {
		s.stop()
		return nil, fmt.Errorf("start etcd in %s: %w", folder, err)
	}
	return s, nil
}

// initializeAtomically guards etcd's first start: killed in it, etcd can be left with no members, and then never
// serves. A mark lasts from before that start until it has succeeded, when nothing can have been stored yet.
func initializeAtomically(folder string, start func() error) error {
	member := filepath.Join(folder, "member")
	mark := filepath.Join(folder, "creating")
	// The mark has the database deleted, so a failed check must not count as a mark.
	isMarked, err := fsutil.Exists(mark)
	if err != nil {
		return err
	}
	if !isMarked && fsutil.MayExist(member) {
		return start()
	}
	if err := errors.Join(os.RemoveAll(member), os.WriteFile(mark, nil, 0o600), fsutil.Sync(folder)); err != nil {
		return err
	}
	if err := start(); err != nil {
		return err
	}
	return errors.Join(os.Remove(mark), fsutil.Sync(folder))
}

func (s *store) start(ctx context.Context, folder string, log io.Writer) (err error) {
	// A damaged database can make etcd panic.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	config := embed.NewConfig()
	config.Dir = folder
	config.ListenClientUrls = []url.URL{s.endpoint}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.QuotaBackendBytes = s.limit + overshoot
	// An object that was stored in the clear at the limit must fit when it is encrypted.
	config.MaxRequestBytes += 1 << 10
	// These are kept in memory for followers, and there are none.
	config.SnapshotCatchUpEntries = 100
	// maintenance removes old ones sooner.
	config.MaxWalFiles = 0
	// A lone member waits out one election before it serves. Shorter ticks would cost an idle hub more.
	config.TickMs = 100
	config.ElectionMs = 500
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(
		zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.AddSync(log), zap.WarnLevel),
		zap.WithFatalHook(s), zap.WithPanicHook(s),
	).Named("etcd"))

	s.etcd, err = embed.StartEtcd(config)
	if err != nil {
		return err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		return nil
	case err := <-s.etcd.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// OnWrite takes the place of the exit or panic with which etcd answers a failed write.
// The goroutine that met the fault must not go on, since it would take the write for done.
func (s *store) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	cause := errors.New(entry.Message)
	for _, field := range fields {
		if err, isError := field.Interface.(error); isError {
			cause = fmt.Errorf("%w: %w", cause, err)
		}
	}
	s.markBroken(cause)
	select {}
}

// runUnlessBroken gives up on work if etcd breaks, because all that depends on etcd then hangs.
func (s *store) runUnlessBroken(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-s.broken.Done():
		return fmt.Errorf("the store failed: %w", context.Cause(s.broken))
	}
}

// isAlarmed reports whether etcd refuses all writes, as it does from when its database reaches the limit until it is told to stop.
func (s *store) isAlarmed() bool {
	return slices.ContainsFunc(s.etcd.Server.Alarms(), func(alarm *pb.AlarmMember) bool { return alarm.Alarm == pb.AlarmType_NOSPACE })
}

// sizes returns how large the database is, and how much of that holds objects and their history.
func (s *store) sizes() (size, used int64) {
	backend := s.etcd.Server.Backend()
	return backend.Size(), backend.SizeInUse()
}

func (s *store) stop() {
	if s.broken.Err() == nil && s.etcd != nil {
		_ = s.runUnlessBroken(func() error {
			// Close alone would wait for clients to hang up.
			s.etcd.Server.Stop()
			s.etcd.Close()
			return nil
		})
	}
	if s.socketFolder != "" {
		_ = os.RemoveAll(s.socketFolder)
	}
}
