package ignore

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

const (
	wanted = `{"a/b":1,"gone":1,"kind":"K","list":[{"name":"web","v":1}],"n":1}`
	live   = `{"a/b":2,"extra":2,"kind":"K","list":[{"name":"sidecar","v":3},{"name":"web","v":2}],"n":9007199254740993}`
)

func copyLive(t *testing.T, fields workv1.IgnoreField) string {
	var object, stored unstructured.Unstructured
	if object.UnmarshalJSON([]byte(wanted)) != nil || stored.UnmarshalJSON([]byte(live)) != nil {
		t.Fatal("the objects are not JSON")
	}
	if err := CopyLiveValues(t.Context(), &object, &stored, fields); err != nil {
		return err.Error()
	}
	content, _ := object.MarshalJSON()
	return strings.TrimSpace(string(content))
}

func TestCopyLiveValues(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(wanted, old, replacement, 1) }
	for _, c := range []struct {
		fields workv1.IgnoreField
		want   string
	}{
		{workv1.IgnoreField{JSONPaths: []string{".n"}}, with(`"n":1`, `"n":9007199254740993`)},
		{workv1.IgnoreField{JSONPaths: []string{"$.gone", ".extra", ".absent[*].x"}}, with(`"gone":1,`, "")},
		{workv1.IgnoreField{JSONPaths: []string{`.list[?(@.name=="web")].v`}}, with(`"v":1`, `"v":2`)},
		{workv1.IgnoreField{JSONPaths: []string{".list[0].v"}}, with(`"v":1`, `"v":3`)},
		{workv1.IgnoreField{JSONPointers: []string{"/a~1b"}}, with(`"a/b":1`, `"a/b":2`)},
		{workv1.IgnoreField{JSONPointers: []string{"/list/0/v"}}, with(`"v":1`, `"v":3`)},
		{workv1.IgnoreField{JQPathExpressions: []string{`.list[] | select(.name == "web") | .v`, ".absent[].x"}}, with(`"v":1`, `"v":2`)},
		{workv1.IgnoreField{JSONPaths: []string{"..v"}}, `"..v" is no path: use only`},
		{workv1.IgnoreField{JSONPointers: []string{"n"}}, `"n" is no path: a JSON pointer`},
		{workv1.IgnoreField{JQPathExpressions: []string{".a) | (.b"}}, `".a) | (.b" is no path`},
		{workv1.IgnoreField{JQPathExpressions: []string{"until(false; .)"}}, "a path cannot be followed"},
	} {
		if got := copyLive(t, c.fields); !strings.HasPrefix(got, c.want) {
			t.Errorf("%v:\n got %s\nwant %s", c.fields, got, c.want)
		}
	}
}

func FuzzPaths(f *testing.F) {
	f.Add(`.list[?(@.name=="web")].v`)
	f.Add("/list/0/v")
	f.Fuzz(func(t *testing.T, path string) {
		for _, fields := range []workv1.IgnoreField{{JSONPaths: []string{path}}, {JSONPointers: []string{path}}} {
			if got := copyLive(t, fields); strings.HasPrefix(got, "{") && strings.Contains(got, "extra") {
				t.Errorf("%q took a field that the manifest lacks: %s", path, got)
			}
		}
	})
}
