package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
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
	// requestLock keeps requests in order.
	requestLock sync.Mutex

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

// progressFunc returns a function that adds a count of bytes to a step's progress.
func (t *tasks) progressFunc(step string, total int64) func(count int) {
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

// acceptTask returns the state of the named task. If the task is new, it starts it in place of any other.
func (i *instance) acceptTask(serving context.Context, task member.Task) member.TaskState {
	t := &i.tasks
	t.requestLock.Lock()
	defer t.requestLock.Unlock()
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
	t.state = member.TaskState{ID: task.ID, Progress: "starting"}
	t.cancel = cancel
	t.ended = ended
	t.lease = time.AfterFunc(taskLease, func() { cancel(errors.New("berth did not ask about it for half an hour")) })
	go i.guardSpace(ctx, cancel)
	go func() {
		defer close(ended)
		defer cancel(nil)
		taken, err := i.runTask(ctx, task)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.state.Done = true
		t.state.Backup = taken
		t.state.Failure = failureOf(ctx, err)
		slog.Info("A task ended", "task", task.ID, "failure", t.state.Failure)
	}()
	return t.state
}

func (i *instance) runTask(ctx context.Context, task member.Task) (_ *member.BackupResult, err error) {
	work := i.volume.berthPath(workDir)
	if err := errors.Join(i.volume.dropStaged(""), os.RemoveAll(work), os.Mkdir(work, 0o770)); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if task.Backup != nil {
		return i.backUp(ctx, task.ID, *task.Backup)
	}
	return nil, i.prepareRestore(ctx, *task.Restore)
}

// cancelTasks ends the attempts at one backup or restore, and frees what they have prepared.
func (i *instance) cancelTasks(id string) error {
	i.tasks.requestLock.Lock()
	defer i.tasks.requestLock.Unlock()
	if strings.HasPrefix(i.tasks.current().ID, id) {
		i.tasks.stop()
	}
	return i.volume.dropStaged(id)
}

func failureOf(ctx context.Context, err error) *member.Failure {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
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
