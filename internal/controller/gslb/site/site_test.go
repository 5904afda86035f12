package site

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// If runCache waits, synctest fails the test for a deadlock.
func TestAStopDoesNotWaitForAnInformerThatBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		backoffEnds := make(chan struct{})
		defer close(backoffEnds)
		err := runCache(ctx, manager.RunnableFunc(func(context.Context) error {
			stop()
			<-backoffEnds
			return nil
		}))
		if err != nil {
			t.Error(err)
		}
	})
}

func TestACacheThatFailsEndsTheSite(t *testing.T) {
	failure := errors.New("it cannot start")
	if err := runCache(t.Context(), manager.RunnableFunc(func(context.Context) error { return failure })); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
