package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// atVersion has every object at one resourceVersion.
type atVersion struct {
	client.Reader

	version string
}

func (r atVersion) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.SetResourceVersion(r.version)
	return nil
}

func writtenAt(version string) *clusterv1beta1.PlacementDecision {
	decision := newDecision("shop", "web-decision-1")
	decision.UID = "1"
	decision.ResourceVersion = version
	return decision
}

func newExpectations() (*expectations, *clocktesting.FakeClock) {
	clock := clocktesting.NewFakeClock(noon)
	e := &newPlacementState(&clusterv1beta1.Placement{}).expectations
	e.written.Clock = clock
	return e, clock
}

func TestALongOutageDoesNotEndTheWaitForTheCache(t *testing.T) {
	e, clock := newExpectations()
	e.written.Created(writtenAt("5"))
	clock.Step(2 * expectationsTimeout)
	if e.check("4", nil) == nil {
		t.Fatal("it plans from a cache that lacks its write")
	}
	if err := e.unconfirmed.Confirm(t.Context(), atVersion{version: "4"}, atVersion{version: "5"}); !kube.IsStale(err) {
		t.Fatalf("a cache that is behind gives %v", err)
	}
	if err := e.unconfirmed.Confirm(t.Context(), atVersion{version: "5"}, atVersion{version: "5"}); err != nil {
		t.Fatal(err)
	}
	if err := e.check("4", nil); err != nil {
		t.Fatalf("it waits for a cache that has caught up: %v", err)
	}
}

func TestExpectationsWaitForTheCache(t *testing.T) {
	decision := writtenAt("5")
	terminating := writtenAt("6")
	terminating.DeletionTimestamp = new(metav1.NewTime(noon))
	for name, c := range map[string]struct {
		isDelete      bool
		cachedVersion string
		cached        []*clusterv1beta1.PlacementDecision
		waits         bool
	}{
		"a write, and an empty cache":       {cachedVersion: "", waits: true},
		"a write, and an older cache":       {cachedVersion: "4", waits: true},
		"a write that is cached":            {cachedVersion: "5"},
		"a deletion that is not cached":     {isDelete: true, cached: []*clusterv1beta1.PlacementDecision{decision}, waits: true},
		"a deletion that a finalizer holds": {isDelete: true, cached: []*clusterv1beta1.PlacementDecision{terminating}},
		"a deletion that is cached":         {isDelete: true},
	} {
		e, clock := newExpectations()
		if c.isDelete {
			e.written.Deleted(decision)
		} else {
			e.written.Created(decision)
		}
		clock.Step(time.Second)
		waiting, waits := errors.AsType[reconcile.WaitingError](e.check(c.cachedVersion, c.cached))
		if waits != c.waits || e.written.Pending() != c.waits {
			t.Errorf("%s: it waits: %t, and is pending: %t", name, waits, e.written.Pending())
		}
		if waits && waiting.Delay != expectationsTimeout-time.Second {
			t.Errorf("%s: it waits for %s", name, waiting.Delay)
		}
	}
}
