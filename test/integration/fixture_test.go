package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// fixture is one test's share of a hub: a namespace, and the objects that it made.
type fixture struct {
	harness.Fixture

	// T is the same test as the embedded one, for what needs more than a testing.TB.
	T       *testing.T
	created []client.Object
}

// newFixture neither creates the namespace nor cleans up.
func newFixture(t *testing.T, hub *harness.Hub, namespace string) *fixture {
	base := harness.Fixture{TB: t, Hub: hub, Namespace: namespace, Timeout: harness.Timeout}
	return &fixture{Fixture: base, T: t}
}

var fixtures atomic.Int32

func setUp(t *testing.T, start func() (*harness.Hub, error)) *fixture {
	t.Helper()
	hub, err := start()
	harness.Must(t, err)
	t.Cleanup(func() { releaseHub(hub) })
	f := newFixture(t, hub, fmt.Sprintf("t%03d", fixtures.Add(1)))
	f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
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
	if f.Hub.Ended() {
		return
	}
	ctx := f.background()
	for _, object := range slices.Backward(f.created) {
		err := f.Hub.Client.Delete(ctx, object)
		if _, isNamespace := object.(*corev1.Namespace); err == nil && !isNamespace {
			err = f.Hub.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		}
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) && !meta.IsNoMatchError(err) {
			f.Errorf("clean up %s: %v", object.GetName(), err)
		}
	}
}

// background is for cleaning up, when the test's own context has ended.
func (f *fixture) background() context.Context { return context.WithoutCancel(f.Context()) }

func (f *fixture) create(object client.Object) {
	f.Helper()
	f.Must(f.Hub.Client.Create(f.Context(), object))
	f.created = append(f.created, object.DeepCopyObject().(client.Object))
}

// tryApply applies YAML, and the status in it, in the fixture's namespace.
func (f *fixture) tryApply(text string, options ...client.PatchOption) error {
	applied, err := f.Hub.Apply(f.Context(), f.Namespace, f.Expand(text), options...)
	f.created = append(f.created, applied...)
	return err
}

func (f *fixture) apply(format string, args ...any) {
	f.Helper()
	f.Must(f.tryApply(fmt.Sprintf(format, args...)))
}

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
	return harness.Contains(found.Message, messageParts...)
}
