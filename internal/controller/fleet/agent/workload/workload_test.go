package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"
)

const (
	hub       = HubHash("hub")
	configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
)

func newWork(t *testing.T, options string, manifests ...string) *workv1.ManifestWork {
	t.Helper()
	content := fmt.Sprintf("{metadata: {name: web}, spec: {workload: {manifests: [%s]}, %s}}", strings.Join(manifests, ", "), options)
	work := &workv1.ManifestWork{}
	if err := yaml.UnmarshalStrict([]byte(content), work); err != nil {
		t.Fatal(err)
	}
	return work
}

func newMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, meta.RESTScopeNamespace)
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, meta.RESTScopeRoot)
	return mapper
}

func TestManifests(t *testing.T) {
	work := newWork(t, "manifestConfigs: [{resourceIdentifier: {resource: configmaps, name: 'r*'}, updateStrategy: {type: ReadOnly}}]",
		configMap,
		"{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: stray}}",
		configMap,
		"{apiVersion: v1, kind: ConfigMap}",
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: read}}",
	)
	manifests := Manifests(work, newMapper())
	var got []string
	for _, manifest := range manifests {
		outcome := "resolved"
		if errors.Is(manifest.Err, ErrRefused) {
			outcome = "refused"
		} else if manifest.Err != nil {
			outcome = "failed"
		}
		got = append(got, fmt.Sprint(manifest.Ordinal, " ", outcome))
	}
	if want := []string{"1 resolved", "0 resolved", "2 refused", "3 refused", "4 failed", "5 resolved"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	var written []string
	for _, ref := range Written(manifests) {
		written = append(written, Describe(ref.ResourceIdentifier))
	}
	if want := []string{"namespaces shop", "configmaps default/a"}; !slices.Equal(written, want) {
		t.Errorf("it writes %q, want %q", written, want)
	}
}

func TestIsOrphaned(t *testing.T) {
	selective := func(rule string) string {
		return "deleteOption: {propagationPolicy: SelectivelyOrphan, selectivelyOrphans: {orphaningRules: [{" + rule + "}]}}"
	}
	const readOnly = "manifestConfigs: [{resourceIdentifier: {resource: configmaps, name: a}, updateStrategy: {type: ReadOnly}}]"
	for _, c := range []struct {
		options string
		want    bool
	}{
		{"", false},
		{"deleteOption: {propagationPolicy: Foreground}", false},
		{"deleteOption: {propagationPolicy: Orphan}", true},
		{"deleteOption: {propagationPolicy: OfANewerHub}", true},
		{"deleteOption: {propagationPolicy: SelectivelyOrphan}", false},
		{selective("resource: configmaps, name: '*'"), true},
		{selective("resource: configmaps, name: b"), false},
		{selective("resource: configmaps, name: a, namespace: other"), false},
		{selective("resource: secrets, name: a"), false},
		{readOnly, true},
	} {
		if got := IsOrphaned(newWork(t, c.options), ID{Resource: "configmaps", Namespace: "default", Name: "a"}); got != c.want {
			t.Errorf("%s: got %t", c.options, got)
		}
	}
}

func TestExecutorWithNoAccountIsNotTheAgent(t *testing.T) {
	if Executor(newWork(t, "executor: {subject: {type: ServiceAccount}}")) == "" {
		t.Error("it has the agent's rights")
	}
}

// Members have these values stored, so they must never change.
func TestStoredNames(t *testing.T) {
	const exported = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: u, resourceVersion: '7'}, status: {}}"
	work := newWork(t, "deleteOption: {propagationPolicy: Orphan}", exported)
	owner, err := hub.NewOwner(work, Manifests(work, newMapper())[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ got, want string }{
		{hub.RecordName("web"), "hub-web"},
		{hub.RecordName(strings.Repeat("a", 253)), "hub-" + strings.Repeat("a", 196) + "-eebbd02f03193293"},
		{hub.OwnerKey("web"), "work.berth.dev/2149710ccdc08608"},
		{owner.String(), `{"work":"web","manager":"work-agent-41bdfcd8f39f48e8","digest":"d2903a709939ef5c","orphan":true}`},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestOwnersOfAnotherHubProtectNothing(t *testing.T) {
	object := &unstructured.Unstructured{}
	SetAnnotation(object, hub.OwnerKey("web"), Owner{Work: "web"}.String())
	SetAnnotation(object, hub.OwnerKey("shop"), Owner{Work: "shop"}.String())
	SetAnnotation(object, HubHash("earlier").OwnerKey("old"), Owner{Work: "old"}.String())
	SetAnnotation(object, "example.com/other", "{}")
	own, others := hub.Owners(object, "web")
	if own == nil || own.Work != "web" || len(others) != 2 {
		t.Fatalf("got %v and %v", own, others)
	}
	if works := hub.WorksAmong(others); !slices.Equal(works, []string{"shop"}) {
		t.Errorf("got %q", works)
	}
}
