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

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// usableSocket matches paths that fit a socket address on every system and need no escaping in a URL.
var usableSocket = regexp.MustCompile(`^[\w/.-]{1,100}$`)

// store is etcd. Its only listener is a socket in a folder that other users cannot enter.
type store struct {
	etcd     *embed.Etcd
	endpoint url.URL
	// socketFolder is set when the socket had to be put outside the data directory.
	socketFolder string
}

func startStore(ctx context.Context, folder string, log io.Writer) (*store, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	// A directory that was copied or restored may have lost its mode.
	if err := os.Chmod(folder, 0o700); err != nil {
		return nil, err
	}
	s := &store{}
	socket := filepath.Join(folder, "socket")
	if !usableSocket.MatchString(socket) {
		var err error
		if s.socketFolder, err = os.MkdirTemp("/tmp", "berth-"); err != nil {
			return nil, err
		}
		socket = filepath.Join(s.socketFolder, "socket")
	}
	s.endpoint = url.URL{Scheme: "unix", Path: socket}

	if err := createWhole(folder, func() error { return s.start(ctx, folder, log) }); err != nil {
		s.stop()
		return nil, fmt.Errorf("start etcd in %s: %w", folder, err)
	}
	return s, nil
}

// createWhole guards etcd's first start: killed in it, etcd can be left with no members, and then never
// serves. A mark lasts from before that start until it has succeeded, when nothing can have been stored yet.
func createWhole(folder string, start func() error) error {
	member, mark := filepath.Join(folder, "member"), filepath.Join(folder, "creating")
	if missing(mark) && !missing(member) {
		return start()
	}
	if err := errors.Join(os.RemoveAll(member), os.WriteFile(mark, nil, 0o600), syncFolder(folder)); err != nil {
		return err
	}
	if err := start(); err != nil {
		return err
	}
	return errors.Join(os.Remove(mark), syncFolder(folder))
}

func (s *store) start(ctx context.Context, folder string, log io.Writer) (err error) {
	// etcd reports a damaged database by panicking.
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
	config.QuotaBackendBytes = 8 << 30
	// A lone member waits out one election before it serves.
	config.TickMs, config.ElectionMs = 50, 250
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(
		zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.AddSync(log), zap.WarnLevel),
		zap.WithFatalHook(zapcore.WriteThenPanic),
	).Named("etcd"))

	if s.etcd, err = embed.StartEtcd(config); err != nil {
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

func (s *store) stop() {
	if s.etcd != nil {
		// Close alone would wait for clients to hang up.
		s.etcd.Server.Stop()
		s.etcd.Close()
	}
	if s.socketFolder != "" {
		_ = os.RemoveAll(s.socketFolder)
	}
}
