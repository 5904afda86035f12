package workreplicaset

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
)

var now = time.Unix(1e9, 0)

func workAt(resourceVersion string) *workv1.ManifestWork {
	return &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: "a", UID: "work", ResourceVersion: resourceVersion}}
}

func recordAt(resourceVersion string) *berthv1.RolloutRecord {
	return &berthv1.RolloutRecord{ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion}}
}

// No event follows for an object that was deleted before a pass saw it in the cache.
func TestAPassFollowsWhenAnObjectThatTheCacheLacksIsForgotten(t *testing.T) {
	for name, write := range map[string]func(*recentWrites){
		"work":   func(w *recentWrites) { w.addWork(workAt("1"), now) },
		"record": func(w *recentWrites) { w.addRecord(recordAt("1"), now) },
	} {
		writes := newRecentWrites()
		isRemembered := func(at time.Time) bool {
			return len(writes.overlayWorks(nil, at)) > 0 || writes.overlayRecord(nil, at) != nil
		}
		write(writes)
		if !isRemembered(now) {
			t.Errorf("the %s is not remembered at first", name)
		}
		if isRemembered(now.Add(writes.recheckAfter())) {
			t.Errorf("the %s is still remembered in the pass that follows", name)
		}
		if writes.recheckAfter() > 0 {
			t.Errorf("a further pass is due after the %s is forgotten", name)
		}
	}
}

func TestTheNewerOfTheCachedAndTheWrittenObjectCounts(t *testing.T) {
	for cached, want := range map[string]string{"4": "5", "5": "5", "6": "6"} {
		writes := newRecentWrites()
		writes.addWork(workAt("5"), now)
		writes.addRecord(recordAt("5"), now)
		works := writes.overlayWorks([]*workv1.ManifestWork{workAt(cached)}, now)
		if len(works) != 1 || works[0].ResourceVersion != want {
			t.Errorf("with version %s in the cache, the works are %v, want version %s", cached, works, want)
		}
		if got := writes.overlayRecord(recordAt(cached), now).ResourceVersion; got != want {
			t.Errorf("with version %s in the cache, the record has %s, want %s", cached, got, want)
		}
	}
}

func TestADeletedWorkStaysDeletedWhileTheCacheLags(t *testing.T) {
	writes := newRecentWrites()
	cached := workAt("1")
	writes.addDeletion(cached, now)
	for pass := range 2 {
		if writes.overlayWorks([]*workv1.ManifestWork{cached}, now)[0].DeletionTimestamp == nil {
			t.Errorf("pass %d sees the work as not deleted", pass)
		}
	}
	if cached.DeletionTimestamp != nil {
		t.Error("the cache's object was edited")
	}
}

func TestTransitionsAreTimedByTheHubOnceAWorkIsKnown(t *testing.T) {
	var tracker transitionTracker
	work := workAt("1")
	check := func(what string, at, want time.Time) {
		t.Helper()
		if got := tracker.update([]*workv1.ManifestWork{work}, at)["a"]; !got.Equal(want) {
			t.Errorf("%s: the transition is at %s, want %s", what, got, want)
		}
	}
	started := now.Add(-time.Hour)
	work.Annotations = map[string]string{workplan.StartAnnotation: started.Format(time.RFC3339)}
	check("at first sight", now, started)
	check("with no change", now.Add(time.Minute), started)

	work.Status.Conditions = []metav1.Condition{
		{Type: workv1.WorkApplied, Status: metav1.ConditionTrue},
		{Type: workv1.WorkProgressing, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(started)},
	}
	check("once it is ready", now.Add(2*time.Minute), now.Add(2*time.Minute))

	work.Annotations[workplan.StartAnnotation] = now.Format(time.RFC3339)
	check("with a new template", now.Add(3*time.Minute), now.Add(3*time.Minute))
}
