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
	manifest := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {template: {metadata: {}, spec: ` + podSpec + `}}}`
	if err := yaml.Unmarshal([]byte(manifest), workload); err != nil {
		t.Fatal(err)
	}
	return workload
}

func project(t rapid.TB, workload *unstructured.Unstructured, bindings ...Binding) Problems {
	t.Helper()
	problems, err := Project(workload, MappingFor(workload.GroupVersionKind(), nil), bindings)
	if err != nil {
		t.Fatal(err)
	}
	return problems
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
	for name, c := range map[string]struct{ before, bound, unbound, problem string }{
		"bare": {
			bound: `env: [` + root + `, ` + password + `], volumeMounts: [` + mount + `]`,
		},
		"its own root": {
			before: `env: [{name: SERVICE_BINDING_ROOT, value: /etc/b/}]`,
			bound: `env: [{name: SERVICE_BINDING_ROOT, value: /etc/b/}, ` + password + `],
				volumeMounts: [{name: servicebinding-1, mountPath: /etc/b/db, readOnly: true}]`,
		},
		"the same as the user's": {
			before: `env: [` + password + `, ` + root + `]`,
			bound:  `env: [` + password + `, ` + root + `], volumeMounts: [` + mount + `]`,
		},
		"a variable is taken": {
			before:  `env: [{name: PASSWORD, value: mine}]`,
			bound:   `env: [{name: PASSWORD, value: mine}, ` + root + `], volumeMounts: [` + mount + `]`,
			problem: "VariableTaken",
		},
		"the folder is taken": {
			before:  `volumeMounts: [{name: mine, mountPath: /bindings/db/}]`,
			problem: "FolderTaken",
		},
		"a root by reference": {
			before:  `env: [{name: SERVICE_BINDING_ROOT, valueFrom: {configMapKeyRef: {name: a, key: b}}}]`,
			problem: "RootUnknown",
		},
		"left by the reference runtime": {
			before:  `env: [` + root + `, ` + password + `], volumeMounts: [` + mount + `]`,
			unbound: `env: [` + root + `]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			// A stage that a case leaves out is expected to equal the start.
			with := func(fields string) *unstructured.Unstructured {
				if fields == "" {
					fields = c.before
				}
				return deployment(t, `{containers: [{name: app, `+fields+`}]}`)
			}
			workload := with(c.before)
			same(t, "problem", project(t, workload, db)["1"].Reason, c.problem)
			same(t, "bound", containersIn(workload), containersIn(with(c.bound)))
			project(t, workload)
			same(t, "unbound", workload, with(c.unbound))
		})
	}
}

func TestEarlierBindingKeepsAFolderAndAVariable(t *testing.T) {
	workload := deployment(t, `{containers: [{name: app}]}`)
	sameFolder := Binding{UID: "2", Folder: db.Folder, Secret: "other"}
	sameVariable := Binding{UID: "3", Folder: "other", Secret: "other", Env: db.Env}
	elsewhere := Binding{UID: "4", Folder: "elsewhere", Secret: "other", Containers: []string{"side"}}
	reasons := map[string]string{}
	for uid, problem := range project(t, workload, db, sameFolder, sameVariable, elsewhere) {
		reasons[uid] = problem.Reason
	}
	same(t, "reasons", reasons, map[string]string{"2": "FolderTaken", "3": "VariableTaken", "4": "NoContainer"})
	same(t, "recorded bindings", RecordOf(workload, "Deployment").Bindings, []Binding{db, sameVariable})
	same(t, "the record as a ReplicaSet's copy", RecordOf(workload, "ReplicaSet"), Record{})
}

func TestNewMappingMovesTheBinding(t *testing.T) {
	workload := deployment(t, `{containers: [{name: app}]}`)
	project(t, workload, db)
	mapping := MappingFor(workload.GroupVersionKind(), []bindingv1.Mapping{{Version: "v1", Volumes: ".spec.disks"}, {Version: "*"}})
	if _, err := Project(workload, mapping, []Binding{db}); err != nil {
		t.Fatal(err)
	}
	volumes, _, _ := unstructured.NestedSlice(workload.Object, "spec", "template", "spec", "volumes")
	disks, _, _ := unstructured.NestedSlice(workload.Object, "spec", "disks")
	same(t, "volumes at the old path", len(volumes), 0)
	same(t, "volumes at the new path", len(disks), 1)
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
		containers := fmt.Sprintf("initContainers: [%s], containers: [%s, %s]", container("i"), container("a"), container("b"))
		volumes := pick(t, "", "volumes: [{name: v, emptyDir: {}}]")
		workload := deployment(t, "{"+containers+", "+volumes+"}")
		original := workload.DeepCopy()
		for range rapid.IntRange(1, 4).Draw(t, "steps") {
			var bindings []Binding
			for uid := range strings.FieldsSeq(pick(t, "1", "2", "1 2", "2 1", "1 2 3")) {
				b := Binding{
					UID:        uid,
					Folder:     pick(t, "x", "y", "z"),
					Secret:     pick(t, "s1", "s2"),
					Type:       pick(t, "", "t"),
					Digest:     pick(t, "", "d"),
					Containers: strings.Fields(pick(t, "", "a", "i b", "none")),
				}
				for name := range strings.FieldsSeq(pick(t, "", "A", "B", "B C")) {
					b.Env = append(b.Env, bindingv1.EnvMapping{Name: name, Key: pick(t, "k", "type")})
				}
				bindings = append(bindings, b)
			}
			problems := project(t, workload, bindings...)
			fresh := original.DeepCopy()
			same(t, "problems beside those with no history", problems, project(t, fresh, bindings...))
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
		mapping := MappingFor(workload.GroupVersionKind(), []bindingv1.Mapping{{
			Version:    "*",
			Volumes:    bindingv1.FixedPath(volumes),
			Containers: []bindingv1.ContainerMapping{{Path: containers}},
		}})
		if _, err := Project(workload, mapping, []Binding{db}); err == nil && volumes != "" && splitPath(bindingv1.FixedPath(volumes)) == nil {
			t.Errorf("%q was taken for a fixed path", volumes)
		}
	})
}
