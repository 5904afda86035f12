package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"berth.dev/berth/api/crds"
)

func schemaOf(t testing.TB, kind string) Schema {
	t.Helper()
	definitions, err := crds.All()
	for _, definition := range definitions {
		if definition.Spec.Names.Kind == kind {
			return Schema{Root: *definition.Spec.Versions[0].Schema.OpenAPIV3Schema}
		}
	}
	t.Fatal("no schema for ", kind, err)
	return Schema{}
}

func fields(t *testing.T, text string) map[string]any {
	t.Helper()
	documents, err := Parse("f", []byte("{apiVersion: v1, kind: A, metadata: {name: a}, "+text+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Object
}

func TestViolationsSuggestTheNearMiss(t *testing.T) {
	for kind, cases := range map[string][][2]string{
		"ServerClaim": {
			{`spec: {power: "On", serverSelector: {matchLabels: {a: b}}, image: null}`, ""},
			{"spec: {serverSelecter: {}}", `spec.serverSelecter unknown field "serverSelecter": did you mean serverSelector?`},
			{"spec: {server_ref: {}}", "did you mean serverRef?"},
			{"spec: {iamge: a}", "did you mean image?"},
			{"Spec: {}", "did you mean spec?"},
			{"image: a", "did you mean spec.image? Check its indentation"},
			{"spec: {matchLabels: {a: b}}", "did you mean spec.serverSelector.matchLabels?"},
			{"spec: {serverSelector: {image: a}}", "did you mean spec.image?"},
			{"spec: {image: a, serverSelector: {image: a}}", "remove it, or use one of matchExpressions, matchLabels"},
			{"spec: {phase: Bound}", "remove it"},
			{`spec: {power: "on"}`, `spec.power it cannot be "on": did you mean "On"?`},
			{"spec: {power: sleeping}", "give one of On, Off"},
			{"spec: {power: On}", "spec.power it must be text, and YAML reads"},
			{"spec: {tolerations: {key: a}}", "it must be a list, not a map: start each entry with a dash"},
			{"spec: {serverRef: a}", "it must be a map, not text"},
			{"spec: {serverSelector: {matchLabels: {rack: 1}}}", "spec.serverSelector.matchLabels.rack it must be text, not a number"},
		},
		"Placement": {
			{`spec: {numberOfClusters: "2"}`, "it must be a whole number, not text: remove the quotes"},
			{"spec: {numberOfClusters: NaN}", "it must be a whole number, not text}"},
			{"spec: {numberOfClusters: 3000000000}", "the most is 2147483647"},
			{"spec: {predicates: [{}, {labelSelector: {}}]}", "did you mean spec.predicates[1].requiredClusterSelector.labelSelector?"},
		},
		"RabbitmqCluster": {
			{"spec: {service: {type: Loadbalancer}}", `did you mean "LoadBalancer"?`},
			{"spec: {resources: {limits: {cpu: 0.5}}}", "spec.resources.limits.cpu it must be text or a whole number: put the value in quotes"},
		},
		"Queue": {{"spec: {arguments: {anything: [1]}}", ""}},
	} {
		schema := schemaOf(t, kind)
		for _, c := range cases {
			violations := schema.Violations(fields(t, c[0]))
			if got := fmt.Sprint(violations); len(violations) != min(1, len(c[1])) || !strings.Contains(got, c[1]) {
				t.Errorf("%s: got %s, want %q", c[0], got, c[1])
			}
		}
	}
}

func TestNullsAreKeptWhereTheSchemaSaysNothing(t *testing.T) {
	object := fields(t, "spec: {vhost: null, arguments: {a: null}}")
	dropped := schemaOf(t, "Queue").DropNulls(object)
	if got, _ := json.Marshal(object["spec"]); !dropped || string(got) != `{"arguments":{"a":null}}` {
		t.Errorf("got %s, %v", got, dropped)
	}
}

func FuzzViolations(f *testing.F) {
	schema := schemaOf(f, "Placement")
	f.Add("spec: {predicates: [{labelSelector: {}}], numberOfClustres: 1, tolerations: [{operator: exists, key: null}]}")
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := Parse("f", []byte(object("a")+text))
		for _, document := range documents {
			schema.DropNulls(document.Object)
			for _, violation := range schema.Violations(document.Object) {
				if message := document.FieldErrorf(violation.Path, "%s", violation.Message).Error(); strings.Contains(message, "\n") {
					t.Fatalf("%q is not one line", message)
				}
			}
		}
	})
}
