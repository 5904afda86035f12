package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"berth.dev/berth/internal/runtime/kube"
)

// Fixture is one test's namespace on an API server. Each suite embeds it in a type with the helpers of its own.
type Fixture struct {
	testing.TB

	Hub *Hub
	// Namespace stands for $ID in names and manifests. Objects with no namespace have it in their names.
	Namespace string
	// Timeout bounds each wait.
	Timeout time.Duration
}

// Scope is a Fixture, or a type that embeds one.
type Scope interface {
	base() Fixture
}

func (f Fixture) base() Fixture { return f }

// Must ends the test if any of the errors is set.
func (f Fixture) Must(errs ...error) {
	f.Helper()
	Must(f.TB, errs...)
}

// Eventually fails the test with check's last error, unless it returns nil within the fixture's timeout.
func (f Fixture) Eventually(check func() error) {
	f.Helper()
	EventuallyWithin(f.TB, f.Timeout, check)
}

// Expand replaces $ID with the namespace.
func (f Fixture) Expand(text string) string { return strings.ReplaceAll(text, "$ID", f.Namespace) }

// Find returns nil if there is no such object. The namespace is ignored for kinds that have none.
func Find[T any, P kube.Object[T]](scope Scope, name string) P {
	f := scope.base()
	f.Helper()
	object, err := kube.Find[T, P](f.Context(), f.Hub.Client, f.Namespace, f.Expand(name))
	f.Must(err)
	return object
}

// Await returns the object once it exists and passes the check.
func Await[T any, P kube.Object[T]](scope Scope, name string, check func(P) error) P {
	f := scope.base()
	f.Helper()
	var object P
	f.Eventually(func() error {
		object = Find[T, P](scope, name)
		if object == nil {
			return fmt.Errorf("%T %s does not exist", object, name)
		}
		return check(object)
	})
	return object
}

// AwaitGone returns once there is no such object.
func AwaitGone[T any, P kube.Object[T]](scope Scope, name string) {
	f := scope.base()
	f.Helper()
	f.Eventually(func() error { return Equal(name+" exists", Find[T, P](scope, name) != nil, false) })
}

// Edit is TryEdit for a change that must be accepted.
func Edit[T any, P kube.Object[T]](scope Scope, name string, change func(P)) {
	f := scope.base()
	f.Helper()
	f.Must(TryEdit(scope, name, change))
}

// TryEdit changes the stored object, and starts over if another writer came first.
func TryEdit[T any, P kube.Object[T]](scope Scope, name string, change func(P)) error {
	f := scope.base()
	backoff := wait.Backoff{Steps: 200, Duration: 10 * time.Millisecond, Jitter: 1}
	return retry.RetryOnConflict(backoff, func() error {
		object := Find[T, P](scope, name)
		return kube.Patch(f.Context(), f.Hub.Client, object, func() { change(object) })
	})
}

// Remove deletes an object that exists, and does not wait until it is gone.
func Remove[T any, P kube.Object[T]](scope Scope, name string) {
	f := scope.base()
	f.Helper()
	f.Must(f.Hub.Client.Delete(f.Context(), Find[T, P](scope, name)))
}
