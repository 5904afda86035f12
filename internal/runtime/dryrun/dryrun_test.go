package dryrun

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func configMap(namespace, name, from string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"from": from}}}
}

// hub has the ConfigMaps shop/a and shop/b.
type hub struct{}

func (hub) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	configMap(key.Namespace, key.Name, "hub").DeepCopyInto(into.(*corev1.ConfigMap))
	return nil
}

func (hub) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if typed, isTyped := list.(*corev1.ConfigMapList); isTyped {
		typed.Items = []corev1.ConfigMap{*configMap("shop", "a", "hub"), *configMap("shop", "b", "hub")}
	}
	return nil
}

// newOverlay has a manifest edit shop/b and add shop/c, and a controller replace shop/c and add bank/a.
func newOverlay(t *testing.T) *Overlay {
	t.Helper()
	var edits []*unstructured.Unstructured
	for _, name := range []string{"b", "c"} {
		edit := &unstructured.Unstructured{}
		edit.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
		edit.SetNamespace("shop")
		edit.SetName(name)
		edit.SetLabels(map[string]string{"from": "manifest"})
		edits = append(edits, edit)
	}
	overlay := NewOverlay(hub{}, edits)
	for _, object := range []client.Object{configMap("shop", "c", "controller"), configMap("bank", "a", "controller")} {
		if err := overlay.Put(object); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}

func TestGetPrefersTheLastWrite(t *testing.T) {
	overlay := newOverlay(t)
	for name, want := range map[string]string{"a": "hub", "b": "manifest", "c": "controller"} {
		got := &corev1.ConfigMap{}
		if err := overlay.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, got); err != nil {
			t.Fatal(err)
		}
		if got.Labels["from"] != want || overlay.Has(got) != (want != "hub") {
			t.Errorf("%s is from the %s, want the %s; the overlay has it: %t", name, got.Labels["from"], want, overlay.Has(got))
		}
	}
	if overlay.Has(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "b"}}) {
		t.Error("a ConfigMap is taken for a Secret")
	}
	if got := overlay.Edits("ConfigMap", "Secret"); got != 2 {
		t.Errorf("the manifests make %d edits", got)
	}
}

func TestListReplacesAndSelects(t *testing.T) {
	overlay := newOverlay(t)
	for name, c := range map[string]struct {
		options []client.ListOption
		want    []string
	}{
		"all": {want: []string{"shop/a hub", "shop/b manifest", "shop/c controller", "bank/a controller"}},
		"a namespace": {
			options: []client.ListOption{client.InNamespace("shop")},
			want:    []string{"shop/a hub", "shop/b manifest", "shop/c controller"},
		},
		"a label that an edit removes": {
			options: []client.ListOption{client.MatchingLabels{"from": "hub"}},
			want:    []string{"shop/a hub"},
		},
	} {
		var list corev1.ConfigMapList
		if err := overlay.List(t.Context(), &list, c.options...); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, item := range list.Items {
			got = append(got, item.Namespace+"/"+item.Name+" "+item.Labels["from"])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}

	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	if err := overlay.List(t.Context(), &list); err != nil || len(list.Items) != 3 {
		t.Errorf("an unstructured list has %d items: %v", len(list.Items), err)
	}
}

func TestAddPods(t *testing.T) {
	for _, c := range []struct {
		pods Pods
		want []string
	}{
		{Pods{Running: 2, Wanted: 3}, nil},
		{Pods{Running: 0, Wanted: 3, Changed: true}, nil},
		{Pods{Running: 2, Wanted: 3, Changed: true}, []string{"restarts db-0, db-1, one at a time"}},
		{Pods{Running: 1, Wanted: 1, Changed: true, IsOnDelete: true}, []string{"restarts db-0, when you delete them"}},
		{Pods{Running: 3, Wanted: 1, Changed: true}, []string{"restarts db-0, with no other to serve meanwhile", "stops db-1, db-2"}},
	} {
		c.pods.Set = "db"
		var changes Changes
		changes.AddPods("Database", &metav1.ObjectMeta{}, c.pods)
		var got []string
		for _, change := range changes {
			got = append(got, change.Message)
			if change.Destructive != (change.Action == Stops) {
				t.Errorf("%q is destructive: %t", change.Message, change.Destructive)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.pods, got, c.want)
		}
	}
}
