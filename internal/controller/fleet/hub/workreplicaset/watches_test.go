package workreplicaset

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/reconcile"
)

func TestASetIsEnqueuedForAWorkThatLeavesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer queue.ShutDown()
		owned := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{protocol.SetAnnotation: "team.s"}}}
		enqueueBatched(setOfWork).Update(t.Context(), event.UpdateEvent{ObjectOld: owned, ObjectNew: &workv1.ManifestWork{}}, queue)
		time.Sleep(2 * batchDelay)
		if queue.Len() != 1 {
			t.Errorf("the queue has %d sets, want 1", queue.Len())
		}
	})
}
