package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const testFinalizer = "berth.dev/test"

// oneObject stands in for an API server with one pod, and notes the order of what happens. The integration tests have a real one.
type oneObject struct {
	client.Client

	stored    *corev1.Pod
	statusErr error
	calls     []string
}

func (s *oneObject) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if s.stored == nil {
		return errGone
	}
	s.stored.DeepCopyInto(into.(*corev1.Pod))
	return nil
}

func (s *oneObject) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	s.note("patch" + strings.Repeat(" with the finalizer", len(object.GetFinalizers())))
	s.stored.ObjectMeta = *object.(*corev1.Pod).ObjectMeta.DeepCopy()
	s.stored.DeepCopyInto(object.(*corev1.Pod))
	return nil
}

func (s *oneObject) Status() client.SubResourceWriter { return statusOfOneObject{server: s} }

func (s *oneObject) note(call string) { s.calls = append(s.calls, call) }

type statusOfOneObject struct {
	client.SubResourceWriter

	server *oneObject
}

func (w statusOfOneObject) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	if w.server.statusErr != nil {
		return w.server.statusErr
	}
	stored := object.(*corev1.Pod).Status
	w.server.note(strings.Join(strings.Fields("status "+stored.Reason+" "+stored.Message), " "))
	w.server.stored.Status = stored
	return nil
}

type step func(context.Context, *Pass, *corev1.Pod, *oneObject) error

func returns(err error) step {
	return func(context.Context, *Pass, *corev1.Pod, *oneObject) error { return err }
}

func actsAfterStatus(err error) step {
	return func(_ context.Context, pass *Pass, _ *corev1.Pod, server *oneObject) error {
		pass.SetReady("Done", "")
		pass.AfterStatus(func(context.Context) error {
			server.note("act")
			return nil
		})
		return err
	}
}

func TestAPassWritesInOrderAndOnlyWhatChanged(t *testing.T) {
	held := metav1.ObjectMeta{ResourceVersion: "1", Finalizers: []string{testFinalizer}}
	deleted := *held.DeepCopy()
	deleted.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
	released := *deleted.DeepCopy()
	released.Finalizers = nil

	for name, c := range map[string]struct {
		stored    *corev1.Pod
		statusErr error
		step      step
		want      []string

		syncWhileDeleting bool
	}{
		"the finalizer is stored before the first step": {
			stored: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}},
			step:   returns(errWaiting),
			want:   []string{"patch with the finalizer", "sync", "status NoSecret"},
		},
		"a status that is stored already is not sent": {
			stored: &corev1.Pod{ObjectMeta: held, Status: corev1.PodStatus{Reason: "NoSecret"}},
			step:   returns(errWaiting),
			want:   []string{"sync"},
		},
		"an action follows the status": {
			stored: &corev1.Pod{ObjectMeta: held},
			step:   actsAfterStatus(nil),
			want:   []string{"sync", "status Done", "act"},
		},
		"an action needs the status to be stored": {
			stored:    &corev1.Pod{ObjectMeta: held},
			statusErr: errGone,
			step:      actsAfterStatus(nil),
			want:      []string{"sync"},
		},
		"a failure is stored, and ends the pass": {
			stored: &corev1.Pod{ObjectMeta: held},
			step:   actsAfterStatus(errBroken),
			want:   []string{"sync", "status Error"},
		},
		"a lost race is not stored": {
			stored: &corev1.Pod{ObjectMeta: held},
			step:   actsAfterStatus(errConflict),
			want:   []string{"sync"},
		},
		"nor is a lost race beside a wait": {
			stored: &corev1.Pod{ObjectMeta: held},
			step:   actsAfterStatus(errors.Join(errWaiting, errConflict)),
			want:   []string{"sync"},
		},
		"a patch keeps what the pass has edited of the status": {
			stored: &corev1.Pod{ObjectMeta: held},
			step: func(ctx context.Context, _ *Pass, pod *corev1.Pod, server *oneObject) error {
				pod.Status.Message = "seen"
				return kube.Patch(ctx, server, pod, func() { pod.Labels = map[string]string{"a": "b"} })
			},
			want: []string{"sync", "patch with the finalizer", "status seen"},
		},
		"a status that a step has saved is not sent again": {
			stored: &corev1.Pod{ObjectMeta: held},
			step: func(ctx context.Context, pass *Pass, pod *corev1.Pod, _ *oneObject) error {
				pod.Status.Message = pass.Now().Format(time.DateOnly)
				return pass.SaveStatus(ctx)
			},
			want: []string{"sync", "status 2030-01-02"},
		},
		"the finalizer stays while Finalize waits": {
			stored: &corev1.Pod{ObjectMeta: deleted},
			step:   returns(errWaiting),
			want:   []string{"finalize", "status NoSecret"},
		},
		"the finalizer goes once Finalize is done": {
			stored: &corev1.Pod{ObjectMeta: deleted},
			step:   returns(nil),
			want:   []string{"finalize", "patch"},
		},
		"what is being deleted is synced on request": {
			stored:            &corev1.Pod{ObjectMeta: deleted},
			syncWhileDeleting: true,
			step:              actsAfterStatus(nil),
			want:              []string{"sync", "status Done", "act"},
		},
		"a pass with no outcome leaves the last one": {
			stored: &corev1.Pod{ObjectMeta: held, Status: corev1.PodStatus{Reason: "Done"}},
			step:   returns(nil),
			want:   []string{"sync"},
		},
		"the status and its action come before the finalizer goes": {
			stored: &corev1.Pod{ObjectMeta: deleted},
			step:   actsAfterStatus(nil),
			want:   []string{"finalize", "status Done", "act", "patch"},
		},
		"what has no finalizer is not finalized": {stored: &corev1.Pod{ObjectMeta: released}},
		"what is skipped gets no finalizer":      {stored: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "paused"}}},
		"what is being imported is left alone": {
			stored: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{api.ImportingLabel: "true"}}},
		},
		"what does not exist is forgotten": {want: []string{"gone"}},
	} {
		server := &oneObject{stored: c.stored.DeepCopy(), statusErr: c.statusErr}
		noted := func(call string) func(context.Context, *Pass, *corev1.Pod) error {
			return func(ctx context.Context, pass *Pass, pod *corev1.Pod) error {
				server.note(call)
				return c.step(ctx, pass, pod, server)
			}
		}
		controller := Controller[*corev1.Pod]{
			Client:    server,
			Clock:     clocktesting.NewFakePassiveClock(time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)),
			Skip:      func(pod *corev1.Pod) bool { return pod.Name == "paused" },
			Finalizer: testFinalizer,
			Sync:      noted("sync"),
			Finalize:  noted("finalize"),
			Gone: func(context.Context, *Pass, client.ObjectKey) error {
				server.note("gone")
				return nil
			},
			SetOutcome: func(pod *corev1.Pod, outcome status.Outcome) { pod.Status.Reason = outcome.Reason },
		}
		if c.syncWhileDeleting {
			controller.SyncWhileDeleting = true
			controller.Finalizer = ""
			controller.Finalize = nil
		}
		_, _ = controller.Reconciler().Reconcile(t.Context(), Request{})
		if !slices.Equal(server.calls, c.want) {
			t.Errorf("%s: got %q, want %q", name, server.calls, c.want)
		}
	}
}
