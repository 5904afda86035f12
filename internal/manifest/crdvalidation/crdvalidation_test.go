package crdvalidation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const schemaText = `
type: object
properties:
  spec:
    type: object
    x-kubernetes-validations: [{rule: self.size % 2 == 1, message: the size is even}]
    properties:
      size: {type: integer, default: 3, minimum: 1}
      ports: {type: array, items: {type: object, properties: {name: {type: string}}}}
`

func compile(t *testing.T, spec string) (*Schema, *unstructured.Unstructured) {
	t.Helper()
	var props apiextensionsv1.JSONSchemaProps
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(schemaText), &props); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte("{apiVersion: example.com/v1, kind: Pool, metadata: {name: a}, spec: "+spec+"}"), object); err != nil {
		t.Fatal(err)
	}
	schema, err := New(&props)
	if err != nil {
		t.Fatal(err)
	}
	return schema, object
}

func TestOnlyFieldsThatHoldSomethingCountAsLost(t *testing.T) {
	const spec = `{sise: 0, none: {}, blank: "", list: [], ports: [{name: a}, {name: b, prot: false}]}`
	schema, object := compile(t, spec)
	if got, want := schema.WouldPrune(object), []string{"spec.ports[1].prot", "spec.sise"}; !slices.Equal(got, want) {
		t.Errorf("it would lose %q, want %q", got, want)
	}
	if got := schema.Prune(object); len(got) != 5 {
		t.Errorf("it prunes %q", got)
	}
}

func TestAnObjectIsValidatedWithItsDefaults(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":           "[]",
		"{size: null}": "[]",
		"{size: 2}":    "the size is even",
		"{size: -1}":   "greater than or equal to 1",
		"{size: one}":  "must be of type integer",
	} {
		schema, object := compile(t, spec)
		if errs := schema.Validate(t.Context(), object); !strings.Contains(fmt.Sprint(errs), want) || len(errs) > 1 {
			t.Errorf("%s gives %v, want %q", spec, errs, want)
		}
	}
}
