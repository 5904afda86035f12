package workreplicaset

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/test/harness"
)

func TestASetHearsOfAWorkThatLeavesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer q.ShutDown()
		owned := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{workplan.SetAnnotation: "team.s"}}}
		soon(func(_ context.Context, work client.Object) []client.ObjectKey {
			return []client.ObjectKey{workplan.SetOf(work)}
		}).Update(t.Context(), event.UpdateEvent{ObjectOld: owned, ObjectNew: &workv1.ManifestWork{}}, q)
		time.Sleep(2 * gathering)
		harness.Must(t, harness.Equal("sets in the queue", q.Len(), 1))
	})
}

// No event follows for an object that was deleted before a pass saw it in the cache.
func TestAPassFollowsWhenAnObjectThatTheCacheLacksIsForgotten(t *testing.T) {
	for name, write := range map[string]func(*memory){
		"work":   func(m *memory) { m.remember(&workv1.ManifestWork{}) },
		"record": func(m *memory) { m.rememberRecord(&berthv1.RolloutRecord{}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMemory(types.NamespacedName{})
			isRemembered := func() bool { return len(m.newestWorks(nil)) > 0 || m.newestRecord(nil) != nil }
			write(m)
			harness.Must(t, harness.Equal(name+" is remembered at first", isRemembered(), true))
			time.Sleep(m.recheckAfter(0))
			harness.Must(t, harness.Equal(name+" is remembered in the end", isRemembered(), false),
				harness.Equal("a further pass is due", m.recheckAfter(0) > 0, false))
		})
	}
}
