package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestMayBeStored(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("over quota"))
	for err, want := range map[error]bool{
		nil:                                  false,
		ErrStale:                             false,
		fmt.Errorf("write a: %w", forbidden): false,
		apierrors.NewTooManyRequests("", 1):  false,
		apierrors.NewTimeoutError("", 1):     true,
		apierrors.NewInternalError(io.EOF):   true,
		fmt.Errorf("write a: %w", io.EOF):    true,
		context.DeadlineExceeded:             true,
	} {
		if got := MayBeStored(err); got != want {
			t.Errorf("%v: it may be stored is %t", err, got)
		}
	}
}
