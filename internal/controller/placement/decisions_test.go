package placement

import (
	"context"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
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

func TestALongOutageDoesNotEndTheWaitForTheCache(t *testing.T) {
	written := decisionNamed("shop", "web-decision-1")
	written.ResourceVersion = "5"
	r := &record{unseen: unseenWrites{newest: written, names: []string{written.Name}, at: time.Now().Add(-2 * cacheLagLimit)}}
	if r.wait("shop", "4", nil) == 0 {
		t.Fatal("it plans from a cache that lacks its write")
	}
	if err := r.unconfirmed.Confirm(t.Context(), atVersion{version: "4"}, atVersion{version: "5"}); !kube.IsStale(err) {
		t.Fatalf("a cache that is behind gives %v", err)
	}
	if err := r.unconfirmed.Confirm(t.Context(), atVersion{version: "5"}, atVersion{version: "5"}); err != nil {
		t.Fatal(err)
	}
	if wait := r.wait("shop", "4", nil); wait != 0 {
		t.Fatalf("it waits %s for a cache that has caught up", wait)
	}
}
