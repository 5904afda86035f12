package workreplicaset

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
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
	for name, write := range map[string]func(*setState){
		"work":   func(s *setState) { s.works.Created(workAt("1")) },
		"record": func(s *setState) { s.record.Created(recordAt("1")) },
	} {
		clock := clocktesting.NewFakeClock(now)
		state := newSetState()
		state.works.Clock = clock
		state.record.Clock = clock
		isRemembered := func() bool {
			works, record, err := state.overlay(nil, nil)
			if err != nil {
				t.Fatalf("the %s: %v", name, err)
			}
			return len(works) > 0 || record != nil
		}
		write(state)
		if !isRemembered() {
			t.Errorf("the %s is not remembered at first", name)
		}
		state.requeueAtExpiry(clock.Step)
		if _, _, err := state.overlay(nil, nil); !kube.IsStale(err) {
			t.Errorf("the pass that follows plans before the API server is asked for the %s: %v", name, err)
		}
		if isRemembered() {
			t.Errorf("the %s is still remembered in the pass after that", name)
		}
		state.requeueAtExpiry(func(delay time.Duration) {
			if delay > 0 {
				t.Errorf("a further pass is due after the %s is forgotten", name)
			}
		})
	}
}

func TestTheNewerOfTheCachedAndTheWrittenObjectCounts(t *testing.T) {
	for cached, want := range map[string]string{"4": "5", "5": "5", "6": "6"} {
		state := newSetState()
		state.works.Updated(workAt("5"))
		state.record.Updated(recordAt("5"))
		works, record, err := state.overlay([]*workv1.ManifestWork{workAt(cached)}, recordAt(cached))
		if err != nil {
			t.Fatal(err)
		}
		if len(works) != 1 || works[0].ResourceVersion != want {
			t.Errorf("with version %s in the cache, the works are %v, want version %s", cached, works, want)
		}
		if record.ResourceVersion != want {
			t.Errorf("with version %s in the cache, the record has %s, want %s", cached, record.ResourceVersion, want)
		}

		other := recordAt(cached)
		other.UID = "other"
		state.record.Created(recordAt("5"))
		if got := state.overlayRecord(other).ResourceVersion; got != want {
			t.Errorf("with another record of version %s in the cache, the record has %s, want %s", cached, got, want)
		}
	}
}

func TestADeletedWorkStaysDeletedWhileTheCacheLags(t *testing.T) {
	state := newSetState()
	cached := workAt("1")
	state.works.Deleted(cached)
	for pass := range 2 {
		works, _, err := state.overlay([]*workv1.ManifestWork{cached}, nil)
		if err != nil || works[0].DeletionTimestamp == nil {
			t.Errorf("pass %d sees the work as not deleted: %v", pass, err)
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
