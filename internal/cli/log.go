package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/runtime/kube"
)

// processLog is where every library logs. Their loggers can be set only once, so it is the target that changes.
var processLog struct {
	setUp  sync.Once
	level  slog.LevelVar
	target atomic.Pointer[io.Writer]
}

type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) { return (*processLog.target.Load()).Write(line) }

// logTo sends the log to w: only errors, unless full is set.
func logTo(w io.Writer, full bool) {
	processLog.target.Store(&w)
	processLog.level.Set(slog.LevelError)
	if full {
		processLog.level.Set(slog.LevelInfo)
	}
	processLog.setUp.Do(func() {
		handler := slog.NewTextHandler(logWriter{}, &slog.HandlerOptions{Level: &processLog.level, ReplaceAttr: dropRefusedValue})
		slog.SetDefault(slog.New(handler))
		klog.SetLoggerWithOptions(logr.FromSlogHandler(handler), klog.ContextualLogger(true))
		ctrllog.SetLogger(logr.FromSlogHandler(handler))
	})
}

func dropRefusedValue(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == "err" {
		return slog.String(attribute.Key, kube.WithoutRefusedValue(attribute.Value.String()))
	}
	return attribute
}

// silenceLogOnStop drops the errors that cancelled requests cause while berth stops.
func silenceLogOnStop(ctx context.Context) {
	context.AfterFunc(ctx, func() { processLog.level.Set(slog.LevelError + 1) })
}

// logToFiles keeps the embedded servers off the terminal, and returns the log for etcd to write to.
func logToFiles(cmd *cobra.Command, dir datadir.Dir, verbose bool) (io.Writer, error) {
	file := &lumberjack.Logger{Filename: filepath.Join(dir.Logs(), "berth.log"), MaxSize: 20, MaxBackups: 2}
	if verbose {
		logTo(io.MultiWriter(file, cmd.ErrOrStderr()), true)
		return logWriter{}, nil
	}
	logTo(file, true)
	terminal, err := divertStderr(filepath.Join(dir.Logs(), "stderr.log"))
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", dir.Logs(), err)
	}
	cmd.Root().SetErr(terminal)
	klog.OsExit = func(status int) {
		fmt.Fprintln(terminal, "berth: the API server failed; the cause is at the end of", file.Filename)
		os.Exit(status)
	}
	return file, nil
}

// divertStderr points descriptor 2 at a file, because the API server's etcd client
// logs straight to it. It returns what the descriptor was; crashes still go there.
func divertStderr(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	descriptor, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	terminal := os.NewFile(uintptr(descriptor), "stderr")
	if err := debug.SetCrashOutput(terminal, debug.CrashOptions{}); err != nil {
		return nil, err
	}
	return terminal, unix.Dup2(int(file.Fd()), unix.Stderr)
}
