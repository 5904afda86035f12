package objectmeta

import (
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

func TestInheritAnnotations(t *testing.T) {
	type annotations = map[string]string
	for name, c := range map[string]struct{ child, parent, want annotations }{
		"those that pass are copied and listed": {
			child:  annotations{"own": "1"},
			parent: annotations{"b": "2", "a": "3", "private": "4"},
			want:   annotations{"own": "1", "a": "3", "b": "2", inheritedAnnotation: "a,b"},
		},
		"those that the parent has lost are removed": {
			child: annotations{"own": "1", "a": "3", inheritedAnnotation: "a"},
			want:  annotations{"own": "1"},
		},
		"what tools track their objects by is not copied": {
			parent: annotations{
				"kubectl.kubernetes.io/last-applied-configuration": "{}",
				"argocd.argoproj.io/tracking-id":                   "shop",
				"meta.helm.sh/release-name":                        "shop",
				api.WorkAnnotationPrefix + "a":                     "shop",
				api.LeftByAnnotation:                               "shop",
				inheritedAnnotation:                                "a",
			},
		},
	} {
		child := &metav1.ObjectMeta{Annotations: c.child}
		InheritAnnotations(child, &metav1.ObjectMeta{Annotations: c.parent}, func(key string) bool { return key != "private" })
		if !maps.Equal(child.Annotations, c.want) {
			t.Errorf("%s: got %v, want %v", name, child.Annotations, c.want)
		}
	}
}

func TestMergeLabelsLeavesASharedMapAlone(t *testing.T) {
	shared := map[string]string{"a": "old", "b": "kept"}
	object := &metav1.ObjectMeta{Labels: shared}
	MergeLabels(object, map[string]string{"a": "new"})
	if !maps.Equal(object.Labels, map[string]string{"a": "new", "b": "kept"}) || shared["a"] != "old" {
		t.Errorf("the labels are %v, and the shared map is %v", object.Labels, shared)
	}
}

func TestResourceVersionsCompareAsNumbers(t *testing.T) {
	for _, c := range []struct {
		version, other   string
		isOlder, isNewer bool
	}{
		{version: "9", other: "10", isOlder: true},
		{version: "10", other: "9", isNewer: true},
		{version: "10", other: "10"},
		{version: "10", other: ""},
		{version: "opaque", other: "10"},
	} {
		object := &metav1.ObjectMeta{ResourceVersion: c.version}
		if Older(object, c.other) != c.isOlder || Newer(object, c.other) != c.isNewer {
			t.Errorf("%q against %q: older is %t, and newer is %t", c.version, c.other, Older(object, c.other), Newer(object, c.other))
		}
	}
}

func TestOlderFirst(t *testing.T) {
	want := []*metav1.ObjectMeta{
		{Namespace: "z", Name: "z", CreationTimestamp: metav1.Unix(1, 0)},
		{Namespace: "a", Name: "z", CreationTimestamp: metav1.Unix(2, 0)},
		{Namespace: "b", Name: "a", CreationTimestamp: metav1.Unix(2, 0)},
		{Namespace: "b", Name: "b", CreationTimestamp: metav1.Unix(2, 0)},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, OlderFirst)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
