package manifestwork

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"berth.dev/berth/internal/controller/fleet/agent/applier"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/runtime/reconcile"
)

// synctest fails the test if a goroutine of the controller outlives it.
func TestControllerEndsWithItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			r := &reconciler{statusChanged: make(chan event.TypedGenericEvent[string], 1)}
			r.statusChanged <- event.TypedGenericEvent[string]{Object: "web"}
			passes := 0
			run := func(context.Context, *reconcile.Pass, string) error {
				passes++
				if passes == 2 {
					cancel()
				}
				return reconcile.Waiting("Waiting", "it waits").After(time.Minute)
			}
			if err := r.runController(ctx, "test", "It has failed", r.statusSource(), run); err != nil {
				t.Fatal(err)
			}
			if passes != 2 {
				t.Errorf("it has run %d passes", passes)
			}
		}
	})
}

func TestWhatFollowsFromAManifestsError(t *testing.T) {
	type effects struct {
		severity            workstatus.Severity
		mayPrune, isFailure bool
	}
	for _, c := range []struct {
		err  error
		want effects
	}{
		{nil, effects{mayPrune: true}},
		{reconcile.Waiting(applier.ReasonDriftBackoff, "drift"), effects{mayPrune: true}},
		{reconcile.Waiting(applier.ReasonWaitingForPrune, "stop first"), effects{mayPrune: true}},
		{reconcile.Waiting(applier.ReasonRecreating, "recreating"), effects{}},
		{errors.New("no such kind"), effects{severity: workstatus.SeverityTransient, isFailure: true}},
		{apierrors.NewBadRequest("malformed"), effects{severity: workstatus.SeverityPermanent, isFailure: true}},
		{fmt.Errorf("%w: %w", workload.ErrRefused, errors.New("no JSON")), effects{severity: workstatus.SeverityPermanent}},
	} {
		results := []*workstatus.Result{{Manifest: &workload.Manifest{}, Err: c.err}}
		got := effects{severity: severityOf(c.err), mayPrune: mayPrune(results), isFailure: reconcile.IsFailure(applyErrors(results))}
		if got != c.want {
			t.Errorf("%v: got %+v, want %+v", c.err, got, c.want)
		}
	}
}

func TestDroppedObjectStaysUntilItsReplacementIsReady(t *testing.T) {
	deployment := func(name string) workload.Ref {
		return workload.Ref{ResourceIdentifier: workload.ID{Group: "apps", Resource: "deployments", Name: name}}
	}
	progressing := []metav1.Condition{{Type: workv1.WorkProgressing, Status: metav1.ConditionTrue}}
	degraded := []metav1.Condition{{Type: workv1.WorkDegraded, Status: metav1.ConditionTrue}}
	for name, c := range map[string]struct {
		replacement workstatus.Result
		stays       bool
	}{
		"ready":                   {workstatus.Result{}, false},
		"progressing":             {workstatus.Result{Conditions: progressing}, true},
		"degraded":                {workstatus.Result{Conditions: degraded}, true},
		"waiting for the old one": {workstatus.Result{Conditions: progressing, HasConflict: true}, false},
	} {
		c.replacement.Manifest = &workload.Manifest{Ref: deployment("new"), Object: &unstructured.Unstructured{}}
		err := checkReplacementsReady([]*workstatus.Result{&c.replacement}, []workload.Ref{deployment("old")})
		if (err != nil) != c.stays {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
