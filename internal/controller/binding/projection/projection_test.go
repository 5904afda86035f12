package projection

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/test/property"
)

func deployment(t rapid.TB, podSpec string) *unstructured.Unstructured {
	t.Helper()
	workload := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {template: {metadata: {}, spec: `+podSpec+`}}}`), workload); err != nil {
		t.Fatal(err)
	}
	return workload
}

func project(t rapid.TB, workload *unstructured.Unstructured, bindings ...Binding) map[string]Fault {
	t.Helper()
	faults, err := Project(workload, MappingFor(workload.GroupVersionKind(), nil), bindings)
	if err != nil {
		t.Fatal(err)
	}
	return faults
}

func same[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func containersIn(workload *unstructured.Unstructured) []any {
	containers, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template", "spec", "containers")
	return containers.([]any)
}

var db = Binding{UID: "1", Folder: "db", Secret: "s", Env: []bindingv1.EnvMapping{{Name: "PASSWORD", Key: "password"}}}

func TestOneContainer(t *testing.T) {
	const (
		root     = `{name: SERVICE_BINDING_ROOT, value: /bindings}`
		password = `{name: PASSWORD, valueFrom: {secretKeyRef: {name: s, key: password}}}`
		mount    = `{name: servicebinding-1, mountPath: /bindings/db, readOnly: true}`
	)
	for name, c := range map[string]struct{ before, bound, unbound, fault string }{
		"bare":                   {before: ``, bound: `env: [` + root + `, ` + password + `], volumeMounts: [` + mount + `]`},
		"its own root":           {before: `env: [{name: SERVICE_BINDING_ROOT, value: /etc/b/}]`, bound: `env: [{name: SERVICE_BINDING_ROOT, value: /etc/b/}, ` + password + `], volumeMounts: [{name: servicebinding-1, mountPath: /etc/b/db, readOnly: true}]`},
		"the same as the user's": {before: `env: [` + password + `, ` + root + `]`, bound: `env: [` + password + `, ` + root + `], volumeMounts: [` + mount + `]`},
		"a variable is taken":    {before: `env: [{name: PASSWORD, value: mine}]`, bound: `env: [{name: PASSWORD, value: mine}, ` + root + `], volumeMounts: [` + mount + `]`, fault: "VariableTaken"},
		"the folder is taken":    {before: `volumeMounts: [{name: mine, mountPath: /bindings/db/}]`, fault: "FolderTaken"},
		"a root by reference":    {before: `env: [{name: SERVICE_BINDING_ROOT, valueFrom: {configMapKeyRef: {name: a, key: b}}}]`, fault: "RootUnknown"},
		"left by the reference runtime": {
			before: `env: [` + root + `, ` + password + `], volumeMounts: [` + mount + `]`, unbound: `env: [` + root + `]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			with := func(fields ...string) *unstructured.Unstructured {
				return deployment(t, `{containers: [{name: app, `+append(slices.DeleteFunc(fields, func(s string) bool { return s == "" }), "")[0]+`}]}`)
			}
			workload := with(c.before)
			same(t, "fault", project(t, workload, db)["1"].Reason, c.fault)
			same(t, "bound", containersIn(workload), containersIn(with(c.bound, c.before)))
			project(t, workload)
			same(t, "unbound", workload, with(c.unbound, c.before))
		})
	}
}

func TestWhatTheUserChangesStays(t *testing.T) {
	workload := deployment(t, `{containers: [{name: app}]}`)
	project(t, workload, db)
	container := containersIn(workload)[0].(entry)
	container["env"].([]any)[1] = entry{"name": "PASSWORD", "value": "mine"}
	container["volumeMounts"] = append(container["volumeMounts"].([]any), entry{"name": "mine", "mountPath": "/bindings/mine"})
	project(t, workload)
	same(t, "workload", workload, deployment(t, `{containers: [{name: app, volumeMounts: [{name: mine, mountPath: /bindings/mine}],
		env: [{name: SERVICE_BINDING_ROOT, value: /bindings}, {name: PASSWORD, value: mine}]}]}`))
}

func TestAnyHistoryOfBindingsLeavesNoTrace(t *testing.T) {
	pick := func(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	property.Check(t, 500, func(t *rapid.T) {
		container := func(name string) string {
			return fmt.Sprintf("{name: %s, %s}", name, pick(t, "", "env: [{name: A, value: a}], volumeMounts: [{name: v, mountPath: /x}]",
				"env: [{name: SERVICE_BINDING_ROOT, value: /bindings}], volumeMounts: [{name: v, mountPath: /bindings/x}]",
				"env: [{name: B, valueFrom: {secretKeyRef: {name: s1, key: k}}}]"))
		}
		workload := deployment(t, fmt.Sprintf("{initContainers: [%s], containers: [%s, %s], %s}", container("i"), container("a"), container("b"), pick(t, "", "volumes: [{name: v, emptyDir: {}}]")))
		original := workload.DeepCopy()
		for range rapid.IntRange(1, 4).Draw(t, "steps") {
			var bindings []Binding
			for uid := range strings.FieldsSeq(pick(t, "1", "2", "1 2", "2 1", "1 2 3")) {
				b := Binding{UID: uid, Folder: pick(t, "x", "y", "z"), Secret: pick(t, "s1", "s2"), Type: pick(t, "", "t"), Digest: pick(t, "", "d"), Containers: strings.Fields(pick(t, "", "a", "i b", "none"))}
				for name := range strings.FieldsSeq(pick(t, "", "A", "B", "B C")) {
					b.Env = append(b.Env, bindingv1.EnvMapping{Name: name, Key: pick(t, "k", "type")})
				}
				bindings = append(bindings, b)
			}
			faults, fresh := project(t, workload, bindings...), original.DeepCopy()
			same(t, "faults beside those with no history", faults, project(t, fresh, bindings...))
			same(t, "lines beside those with no history", sortedLines(t, workload), sortedLines(t, fresh))
			once := workload.DeepCopy()
			project(t, workload, bindings...)
			same(t, "the second projection", workload, once)
		}
		project(t, workload)
		same(t, "the unbound workload", workload, original)
	})
}

// sortedLines is the same for workloads that differ only in the order of lists.
func sortedLines(t rapid.TB, workload *unstructured.Unstructured) []string {
	text, err := yaml.Marshal(workload)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(strings.Lines(string(text)))
}

func FuzzPaths(f *testing.F) {
	f.Add(".spec.template.spec['volumes']", ".spec.template.spec.containers[*]")
	f.Add("['a.b'].c", "$..containers[?(@.name=='app')]")
	f.Add(".metadata.name.x", ".spec.template.spec.containers")
	f.Fuzz(func(t *testing.T, volumes, containers string) {
		workload := deployment(t, `{containers: [{name: app}]}`)
		mapping := MappingFor(workload.GroupVersionKind(), []bindingv1.Mapping{{Version: "*", Volumes: bindingv1.FixedPath(volumes), Containers: []bindingv1.ContainerMapping{{Path: containers}}}})
		if _, err := Project(workload, mapping, []Binding{db}); err == nil && volumes != "" && fieldsOf(bindingv1.FixedPath(volumes)) == nil {
			t.Errorf("%q was taken for a fixed path", volumes)
		}
	})
}
