package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// reserve is the space that a task leaves to the server.
	reserve = 128 << 20
	// taskLease is how long a task goes on with nobody asking about it.
	taskLease = 30 * time.Minute
)

var errCancelled = errors.New("it was cancelled")

// tasks runs one backup or restore at a time, and remembers the last.
type tasks struct {
	// turn keeps requests in order.
	turn sync.Mutex

	mu     sync.Mutex
	state  member.TaskState
	cancel context.CancelCauseFunc
	lease  *time.Timer
	ended  chan struct{}
}

func (t *tasks) current() member.TaskState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

func (t *tasks) report(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state.Progress = fmt.Sprintf(format, args...)
}

// meter returns what adds bytes to a step's progress.
func (t *tasks) meter(step string, total int64) func(count int) {
	var done, shown int64 = 0, -1
	return func(count int) {
		done += int64(count)
		if percent := min(100*done/max(total, 1), 100); percent != shown {
			shown = percent
			t.report("%s, %d%% of %d MiB", step, percent, total>>20)
		}
	}
}

func (t *tasks) stop() {
	if t.cancel != nil {
		t.cancel(errCancelled)
		<-t.ended
	}
}

// acceptTask starts one that is new, in place of any other, and says how the named one stands.
func (i *instance) acceptTask(serving context.Context, task member.Task) member.TaskState {
	t := &i.tasks
	t.turn.Lock()
	defer t.turn.Unlock()
	switch state := t.current(); {
	case state.ID == task.ID && t.lease != nil:
		t.lease.Reset(taskLease)
		return state
	case task.Backup == nil && task.Restore == nil:
		return member.TaskState{}
	}
	t.stop()
	ctx, cancel := context.WithCancelCause(serving)
	ended := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, t.cancel, t.ended = member.TaskState{ID: task.ID, Progress: "starting"}, cancel, ended
	t.lease = time.AfterFunc(taskLease, func() { cancel(errors.New("berth did not ask about it for half an hour")) })
	go i.guardSpace(ctx, cancel)
	go func() {
		defer close(ended)
		defer cancel(nil)
		taken, err := i.runTask(ctx, task)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.state.Done, t.state.Taken, t.state.Failure = true, taken, failureOf(ctx, err)
		slog.Info("A task ended", "task", task.ID, "failure", t.state.Failure)
	}()
	return t.state
}

func (i *instance) runTask(ctx context.Context, task member.Task) (_ *member.Taken, err error) {
	work := i.volume.own(workDir)
	if err := errors.Join(i.volume.dropStaged(""), os.RemoveAll(work), os.Mkdir(work, 0o770)); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if task.Backup != nil {
		return i.backUp(ctx, task.ID, *task.Backup)
	}
	return nil, i.stage(ctx, *task.Restore)
}

// cancelTasks ends the attempts at one backup or restore, and frees what they have prepared.
func (i *instance) cancelTasks(id string) error {
	i.tasks.turn.Lock()
	defer i.tasks.turn.Unlock()
	if strings.HasPrefix(i.tasks.current().ID, id) {
		i.tasks.stop()
	}
	return i.volume.dropStaged(id)
}

func failureOf(ctx context.Context, err error) *member.Failure {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if isFull(err) {
		err = errFull
	}
	if failure, isExplained := errors.AsType[*member.Failure](err); isExplained {
		return failure
	}
	return &member.Failure{Reason: "AttemptFailed", Message: err.Error()}
}

const reasonFull = "DiskFull"

var errFull = member.Fail(reasonFull, "the volume was about to fill up: it needs room for a second copy of the data, so make it larger")

func (v *volume) disk() member.Disk {
	var stat syscall.Statfs_t
	if syscall.Statfs(v.dir, &stat) != nil {
		return member.Disk{}
	}
	return member.Disk{Size: int64(stat.Blocks) * int64(stat.Bsize), Free: int64(stat.Bavail) * int64(stat.Bsize)} //nolint:unconvert // Bsize differs by system.
}

func (v *volume) checkSpace(needed int64) error {
	if disk := v.disk(); disk.Size > 0 && disk.Free < needed+reserve {
		return member.Fail(reasonFull, "the volume has %d MiB free, and needs %d for a second copy of the data: make it larger", disk.Free>>20, (needed+reserve)>>20)
	}
	return nil
}

// guardSpace ends a task before the server finds the volume full.
func (i *instance) guardSpace(ctx context.Context, cancel context.CancelCauseFunc) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if i.volume.checkSpace(-reserve/4) != nil {
			cancel(errFull)
		}
	}
}

// sizeOf leaves out the files that a clone does.
func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, dir+"/"); err == nil && !strings.HasPrefix(name, "binlog.") && !strings.HasPrefix(name, "relay.") && !strings.HasPrefix(name, "relay-") {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
