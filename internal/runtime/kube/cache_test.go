package kube

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// If RunCache waits, synctest fails the test for a deadlock.
func TestAStopDoesNotWaitForAnInformerThatBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		backoffEnds := make(chan struct{})
		defer close(backoffEnds)
		err := RunCache(ctx, manager.RunnableFunc(func(context.Context) error {
			stop()
			<-backoffEnds
			return nil
		}))
		if err != nil {
			t.Error(err)
		}
	})
}

func TestACacheThatFailsIsReported(t *testing.T) {
	failure := errors.New("it cannot start")
	if err := RunCache(t.Context(), manager.RunnableFunc(func(context.Context) error { return failure })); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
