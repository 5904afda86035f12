package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// fixture is one test's share of a hub: a namespace, and the objects that it made.
type fixture struct {
	*testing.T

	hub *harness.Hub
	// id is the namespace's name, and stands for $ID in manifests. Objects with no namespace have it in their names.
	id      string
	created []client.Object
}

var fixtures atomic.Int32

func setUp(t *testing.T, start func() (*harness.Hub, error)) *fixture {
	t.Helper()
	hub, err := start()
	harness.Must(t, err)
	t.Cleanup(func() { giveBack(hub) })
	f := &fixture{T: t, hub: hub, id: fmt.Sprintf("t%03d", fixtures.Add(1))}
	f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.id}})
	t.Cleanup(f.tearDown)
	return f
}

// ownHub gives setUp a hub that no other test uses.
func ownHub(t *testing.T, args ...string) func() (*harness.Hub, error) {
	return func() (*harness.Hub, error) { return harness.MustUp(t, harness.DataDir(t), args...), nil }
}

// firstStart is ownHub for a test of what berth makes in an empty data directory.
func firstStart(t *testing.T, args ...string) func() (*harness.Hub, error) {
	return func() (*harness.Hub, error) { return harness.MustUp(t, t.TempDir(), args...), nil }
}

// tearDown does not count on controllers to remove finalizers, since some tests stop them.
func (f *fixture) tearDown() {
	if f.hub.Ended() {
		return
	}
	ctx := f.background()
	for _, object := range slices.Backward(f.created) {
		err := f.hub.Client.Delete(ctx, object)
		if _, isNamespace := object.(*corev1.Namespace); err == nil && !isNamespace {
			err = f.hub.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		}
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) && !meta.IsNoMatchError(err) {
			f.Errorf("clean up %s: %v", object.GetName(), err)
		}
	}
}

// background is for cleaning up, when the test's own context has ended.
func (f *fixture) background() context.Context { return context.WithoutCancel(f.Context()) }

func (f *fixture) must(errs ...error) {
	f.Helper()
	harness.Must(f.T, errs...)
}

func (f *fixture) eventually(check func() error) {
	f.Helper()
	harness.Eventually(f.T, check)
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "$ID", f.id) }

func (f *fixture) create(object client.Object) {
	f.Helper()
	f.must(f.hub.Client.Create(f.Context(), object))
	f.created = append(f.created, object.DeepCopyObject().(client.Object))
}

// try applies YAML, and the status in it, in the fixture's namespace.
func (f *fixture) try(text string, options ...client.PatchOption) error {
	applied, err := f.hub.Apply(f.Context(), f.id, f.expand(text), options...)
	f.created = append(f.created, applied...)
	return err
}

func (f *fixture) apply(format string, args ...any) {
	f.Helper()
	f.must(f.try(fmt.Sprintf(format, args...)))
}

// find returns nil if there is no such object. The namespace is ignored for kinds that have none.
func find[T any, P kube.Object[T]](f *fixture, name string) P {
	f.Helper()
	object, err := kube.Find[T, P](f.Context(), f.hub.Client, f.id, f.expand(name))
	f.must(err)
	return object
}

// await returns the object once it exists and passes the check.
func await[T any, P kube.Object[T]](f *fixture, name string, check func(P) error) (object P) {
	f.Helper()
	f.eventually(func() error {
		object = find[T, P](f, name)
		if object == nil {
			return fmt.Errorf("%T %s does not exist", object, name)
		}
		return check(object)
	})
	return object
}

func awaitGone[T any, P kube.Object[T]](f *fixture, name string) {
	f.Helper()
	f.eventually(func() error { return equal(name+" exists", find[T, P](f, name) != nil, false) })
}

func edit[T any, P kube.Object[T]](f *fixture, name string, change func(P)) {
	f.Helper()
	f.must(tryEdit(f, name, change))
}

func tryEdit[T any, P kube.Object[T]](f *fixture, name string, change func(P)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 200, Duration: 10 * time.Millisecond, Jitter: 1}, func() error {
		object := find[T, P](f, name)
		return kube.Patch(f.Context(), f.hub.Client, object, func() { change(object) })
	})
}

func remove[T any, P kube.Object[T]](f *fixture, name string) {
	f.Helper()
	f.must(f.hub.Client.Delete(f.Context(), find[T, P](f, name)))
}

func equal[T any](what string, got, want T) error { return harness.Equal(what, got, want) }

var contains = harness.Contains

// hasCondition takes "Type=Status/Reason" for the object's present generation, and parts of the message.
func hasCondition(object metav1.Object, conditions []metav1.Condition, want string, messageParts ...string) error {
	conditionType, _, _ := strings.Cut(want, "=")
	found := status.ConditionsOf(object, &conditions).Current(conditionType)
	if found == nil {
		return fmt.Errorf("%s has no current condition %s: %v", object.GetName(), conditionType, conditions)
	}
	if got := fmt.Sprintf("%s=%s/%s", found.Type, found.Status, found.Reason); got != want {
		return fmt.Errorf("%s has %s (%s), want %s", object.GetName(), got, found.Message, want)
	}
	return contains(found.Message, messageParts...)
}

// outcome is how a command ended.
type outcome struct {
	status         int
	stdout, stderr string
}

func runCommand(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	p, err := harness.Start(cmd)
	harness.Must(t, err)
	return outcome{p.Wait(), p.Stdout.String(), p.Stderr.String()}
}

func runBerth(t *testing.T, args ...string) outcome {
	t.Helper()
	return runCommand(t, harness.Command(t.TempDir(), harness.Berth(), args...))
}

// succeeded returns standard output.
func (o outcome) succeeded(t testing.TB) string {
	t.Helper()
	if o.status != 0 || o.stderr != "" {
		t.Fatalf("exit status %d\n%s%s", o.status, o.stdout, o.stderr)
	}
	return o.stdout
}

// refused checks for a failure that is told in one line.
func (o outcome) refused(t testing.TB, parts ...string) {
	t.Helper()
	harness.Must(t, equal("exit status", o.status, 1), contains(o.stderr, parts...),
		equal("lines in "+o.stdout+o.stderr, strings.Count(o.stdout+o.stderr, "\n"), 1))
}

func (f *fixture) command(program, stdin string, args ...string) outcome {
	f.Helper()
	cmd := harness.Command(f.TempDir(), program, args...)
	cmd.Env, cmd.Stdin = append(cmd.Env, "KUBECONFIG="+f.hub.Kubeconfig()), strings.NewReader(f.expand(stdin))
	return runCommand(f.T, cmd)
}

func (f *fixture) berth(args ...string) outcome {
	f.Helper()
	return f.command(harness.Berth(), "", args...)
}

func (f *fixture) kubectl(args ...string) string {
	f.Helper()
	return f.command(harness.Kubectl(), "", append(args, "-n", f.id)...).succeeded(f)
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	harness.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
