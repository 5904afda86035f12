package finalizers

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestReleaseTakesOnlyBerthsFinalizersAndRestoreBringsThemBack(t *testing.T) {
	foreign := []string{"example.com/berth.dev/mine", "metal.ironcore.dev/servers-of-mine"}
	object := &Object{}
	object.Finalizers = append([]string{"percona.com/delete-backup"}, foreign...)
	release(object)
	// A controller's last write has come in between two passes.
	object.Finalizers = append(object.Finalizers, "berth.dev/cleanup")
	release(object)
	if !slices.Equal(object.Finalizers, foreign) || object.Labels[released] == "" {
		t.Fatalf("after the release it has %v, and the labels %v", object.Finalizers, object.Labels)
	}
	restore(object)
	want := slices.Concat(foreign, []string{"percona.com/delete-backup", "berth.dev/cleanup"})
	if !slices.Equal(object.Finalizers, want) || len(object.Labels)+len(object.Annotations) > 0 {
		t.Errorf("after the restore it is %+v", object.ObjectMeta)
	}
}

func TestRestoreAddsNothingThatItMayNot(t *testing.T) {
	for name, metadata := range map[string]metav1.ObjectMeta{
		"being deleted":       {Annotations: map[string]string{released: "berth.dev/cleanup"}, DeletionTimestamp: &metav1.Time{}},
		"a foreign finalizer": {Annotations: map[string]string{released: "example.com/mine"}},
	} {
		object := &Object{ObjectMeta: metadata}
		restore(object)
		if len(object.Finalizers) > 0 {
			t.Errorf("%s: it got %v", name, object.Finalizers)
		}
	}
}
