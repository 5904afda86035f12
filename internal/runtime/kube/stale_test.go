package kube

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	errConflict = apierrors.NewConflict(schema.GroupResource{Resource: "works"}, "web", errors.New("it was modified"))
	errExists   = apierrors.NewAlreadyExists(schema.GroupResource{Resource: "works"}, "web")
	errGone     = apierrors.NewNotFound(schema.GroupResource{Resource: "works"}, "web")
)

func TestAFailureIsNotHiddenByWhatIsJoinedToIt(t *testing.T) {
	for _, c := range []struct {
		err     error
		isStale bool
	}{
		{errConflict, true},
		{fmt.Errorf("create: %w", errExists), true},
		{errors.Join(ErrStale, errConflict, errExists, errGone), true},
		{errors.Join(ErrStale, errBroken), false},
		{errors.Join(errBroken, errConflict), false},
		{errors.Join(errGone, errBroken), false},
		{fmt.Errorf("sync: %w", errors.Join(errExists, errors.Join(ErrStale, errBroken))), false},
	} {
		if got := IsStale(StaleIfGone(c.err)); got != c.isStale {
			t.Errorf("%q counts as a lost race: %v", c.err, got)
		}
	}
	tries := 0
	err := Retry(func() error {
		tries++
		return errors.Join(errConflict, errBroken)
	})
	if err == nil || tries != 1 {
		t.Errorf("a failure was tried %d times, and ended with %v", tries, err)
	}
}
