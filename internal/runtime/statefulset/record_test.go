package statefulset

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
)

const stored = `{"generation":4,"spec":"s","options":["o"],"request":"r","pods":"p","image":"i","version":"4.2.5"}`

func setWith(record string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"berth.dev/pods": record}}}
}

func readStored(t *testing.T) Record {
	t.Helper()
	record, found := ReadRecord(setWith(stored))
	if !found {
		t.Fatal("the stored record cannot be read")
	}
	return record
}

func TestTheStoredFormatIsStable(t *testing.T) {
	set := &appsv1.StatefulSet{}
	SetRecord(set, readStored(t))
	if got := set.Annotations["berth.dev/pods"]; got != stored {
		t.Errorf("got %s, want %s", got, stored)
	}
	for _, text := range []string{"", "{", `{"generation":"4"}`} {
		if _, found := ReadRecord(setWith(text)); found {
			t.Errorf("%q was taken for a record", text)
		}
	}
}

func TestOnlyTheOwnerChangesThePods(t *testing.T) {
	last := readStored(t)
	for name, c := range map[string]struct {
		generation                  int64
		spec, option, pods, request string
		holds                       bool
	}{
		"nothing is new":                        {4, "s", "o", "p", "", false},
		"a build with other pods":               {4, "s", "o", "new", "", true},
		"a build with a new default in the CRD": {4, "new", "o", "new", "", true},
		"and an edit of replicas":               {5, "s", "o", "new", "", true},
		"and an edit of the pods":               {5, "new", "o", "new", "", false},
		"and another option":                    {4, "s", "new", "new", "", false},
		"and a new request":                     {4, "s", "o", "new", "again", false},
		"and a request that names the pods":     {4, "s", "o", "r", "r", false},
		"and an earlier request":                {4, "s", "o", "new", "r", true},
	} {
		next := Record{Generation: c.generation, Spec: c.spec, Options: []string{c.option}, Pods: c.pods, Request: c.request}
		if got := last.Holds(next); got != c.holds {
			t.Errorf("%s: holds is %t", name, got)
		}
	}
}

func TestHeldPodsOutlastAnEditThatDoesNotShapeThem(t *testing.T) {
	last := readStored(t)
	next := Record{Generation: last.Generation, Spec: "another build's", Options: last.Options, Pods: "new", Image: "new"}
	held := next.WithPodsOf(last)
	next.Generation++
	if !held.Holds(next) || held.Image != last.Image {
		t.Errorf("%+v does not hold the pods of %+v", held, last)
	}
}

func TestAsksForUpdate(t *testing.T) {
	cluster := func(request string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Annotations: map[string]string{api.UpdateAnnotation: request}}
	}
	for name, c := range map[string]struct {
		before, after   string
		isPending, want bool
	}{
		"a new value":        {"1", "2", true, true},
		"the same value":     {"1", "1", true, false},
		"a value removed":    {"1", "", true, false},
		"nothing is pending": {"1", "2", false, false},
	} {
		before := cluster(c.before)
		conditions := status.ConditionsOf(before, new([]metav1.Condition))
		if c.isPending {
			conditions.Set(api.ConditionUpdatePending, true, "NewBerth", "")
		}
		if got := AsksForUpdate(before, cluster(c.after), conditions); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
