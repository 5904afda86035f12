package kube

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
)

// podAt reads NAME@VERSION, with a ! at the end for a pod that has a deletion timestamp.
func podAt(text string) *corev1.Pod {
	text, isDeleted := strings.CutSuffix(text, "!")
	name, version, _ := strings.Cut(text, "@")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: version}}
	if isDeleted {
		pod.DeletionTimestamp = &metav1.Time{}
	}
	return pod
}

func podsAt(text string) []*corev1.Pod {
	var pods []*corev1.Pod
	for field := range strings.FieldsSeq(text) {
		pods = append(pods, podAt(field))
	}
	return pods
}

func describePods(pods []*corev1.Pod) string {
	var fields []string
	for _, pod := range pods {
		field := pod.Name + "@" + pod.ResourceVersion
		if pod.DeletionTimestamp != nil {
			field += "!"
		}
		fields = append(fields, field)
	}
	return strings.Join(fields, " ")
}

func TestWritesAreRememberedUntilTheCacheShowsThem(t *testing.T) {
	type read struct {
		reached, cached, want string
		isSatisfied           bool
	}
	for name, c := range map[string]struct {
		created, updated, deleted string
		reads                     []read
	}{
		"an update": {updated: "a@5", reads: []read{
			{cached: "a@4 b@1", want: "a@5 b@1"},
			{cached: "a@4 b@1", want: "a@5 b@1"},
			{cached: "a@5 b@1", want: "a@5 b@1", isSatisfied: true},
		}},
		"an update, and a later one by another": {updated: "a@9", reads: []read{{cached: "a@10", want: "a@10", isSatisfied: true}}},
		"an update, and a deletion by another":  {updated: "a@5", reads: []read{{isSatisfied: true}}},
		"a creation": {created: "a@5", reads: []read{
			{cached: "b@1", want: "b@1 a@5"},
			{cached: "a@5 b@1", want: "a@5 b@1", isSatisfied: true},
		}},
		"a creation and an update, and a deletion by another": {created: "a@5", updated: "a@6", reads: []read{
			{want: "a@6"},
			{cached: "a@5", want: "a@6"},
			{isSatisfied: true},
		}},
		"a creation that the cache has passed": {created: "a@5", reads: []read{
			{reached: "4", want: "a@5"},
			{reached: "5", isSatisfied: true},
		}},
		"a deletion": {deleted: "a@5", reads: []read{
			{cached: "a@4", want: "a@5!"},
			{cached: "a@6", reached: "6", want: "a@6!"},
			{isSatisfied: true},
		}},
		"a deletion that a finalizer holds": {deleted: "a@5", reads: []read{{cached: "a@6!", want: "a@6!", isSatisfied: true}}},
		"a deletion of what the cache has yet to show": {created: "a@5", deleted: "a@5", reads: []read{
			{},
			{cached: "a@5", want: "a@5!"},
			{isSatisfied: true},
		}},
	} {
		// Each of the two ways to read has to work without the other.
		var overlaid, awaited Written[*corev1.Pod]
		for _, written := range []*Written[*corev1.Pod]{&overlaid, &awaited} {
			for _, pod := range podsAt(c.created) {
				written.Created(pod)
			}
			for _, pod := range podsAt(c.updated) {
				written.Updated(pod)
			}
			for _, pod := range podsAt(c.deleted) {
				written.Deleted(pod)
			}
		}
		for i, read := range c.reads {
			cached := podsAt(read.cached)
			overlaid.CacheReached(read.reached)
			if got := describePods(overlaid.Overlay(cached)); got != read.want || overlaid.Pending() == read.isSatisfied {
				t.Errorf("%s, read %d: got %q, want %q; pending is %t", name, i, got, read.want, overlaid.Pending())
			}
			awaited.CacheReached(read.reached)
			if got := awaited.Satisfied(cached); got != read.isSatisfied {
				t.Errorf("%s, read %d: satisfied is %t", name, i, got)
			}
			if got := describePods(cached); got != read.cached {
				t.Errorf("%s, read %d: the cache was edited to %q", name, i, got)
			}
		}
	}
}

func TestWritesThatTheCacheNeverShowsBecomeUnconfirmed(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
	written := Written[*corev1.Pod]{Timeout: 10 * time.Second, Clock: clock}
	var unconfirmed Unconfirmed
	check := func(when string, wantLeft time.Duration, wantExpired bool) {
		t.Helper()
		left := written.ExpiresIn()
		if expired := written.Expire(&unconfirmed); left != wantLeft || expired != wantExpired {
			t.Errorf("%s: %s are left, and expired is %t", when, left, expired)
		}
	}
	check("before any write", 0, false)
	written.Created(podAt("a@5"))
	clock.Step(9 * time.Second)
	check("before the timeout", time.Second, false)
	written.Deleted(podAt("b@1"))
	clock.Step(9 * time.Second)
	check("after a further write", time.Second, false)
	clock.Step(time.Second)
	check("at the timeout", time.Millisecond, true)
	check("afterwards", 0, false)

	var names []string
	for _, object := range unconfirmed.objects {
		names = append(names, object.GetName())
	}
	slices.Sort(names)
	if !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("the unconfirmed objects are %q", names)
	}
}
