package crds

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// upstreamVersions is the number of lists in testdata, so that none can go missing unnoticed.
const upstreamVersions = 43

// upstreamKind is one file of testdata, whose README gives the format.
type upstreamKind struct {
	group, version, kind string
	scope, plural        string
	shortNames           []string
	fields               []upstreamField
}

type upstreamField struct {
	path       string
	typeName   string
	isRequired bool
	enum       []string
}

func TestEveryUpstreamFieldIsServed(t *testing.T) {
	definitions, err := All()
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob("testdata/*.tsv")
	if err != nil || len(paths) != upstreamVersions {
		t.Fatalf("found %d lists, want %d: %v", len(paths), upstreamVersions, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := readUpstreamKind(t, path)
			spec, root := servedVersion(t, definitions, want)
			checkNames(t, spec, want)
			for _, field := range want.fields {
				checkField(t, root, field)
			}
		})
	}
}

func readUpstreamKind(t *testing.T, path string) upstreamKind {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	name := strings.Split(strings.TrimSuffix(filepath.Base(path), ".tsv"), "_")
	heading := strings.Fields(strings.TrimPrefix(lines[0], "#"))
	kind := upstreamKind{
		group:      name[0],
		version:    name[1],
		kind:       name[2],
		scope:      heading[0],
		plural:     heading[1],
		shortNames: heading[2:],
	}
	for _, line := range lines[1:] {
		columns := strings.Split(line, "\t")
		notes := columns[2:]
		field := upstreamField{path: columns[0], typeName: columns[1], isRequired: slices.Contains(notes, "required")}
		for _, note := range notes {
			if values, isEnum := strings.CutPrefix(note, "enum="); isEnum {
				if err := json.Unmarshal([]byte(values), &field.enum); err != nil {
					t.Fatalf("%s: %v", field.path, err)
				}
			}
		}
		kind.fields = append(kind.fields, field)
	}
	return kind
}

// servedVersion returns berth's definition of the kind, and the schema of that version.
func servedVersion(
	t *testing.T,
	definitions []*apiextensionsv1.CustomResourceDefinition,
	want upstreamKind,
) (*apiextensionsv1.CustomResourceDefinitionSpec, *apiextensionsv1.JSONSchemaProps) {
	t.Helper()
	for _, definition := range definitions {
		if definition.Spec.Group != want.group || definition.Spec.Names.Kind != want.kind {
			continue
		}
		for _, version := range definition.Spec.Versions {
			if version.Name == want.version && version.Served {
				return &definition.Spec, version.Schema.OpenAPIV3Schema
			}
		}
	}
	t.Fatalf("%s is not served in %s/%s", want.kind, want.group, want.version)
	return nil, nil
}

func checkNames(t *testing.T, spec *apiextensionsv1.CustomResourceDefinitionSpec, want upstreamKind) {
	t.Helper()
	if string(spec.Scope) != want.scope {
		t.Errorf("the scope is %s, want %s", spec.Scope, want.scope)
	}
	if spec.Names.Plural != want.plural {
		t.Errorf("the plural is %s, want %s", spec.Names.Plural, want.plural)
	}
	for _, name := range want.shortNames {
		if !slices.Contains(spec.Names.ShortNames, name) {
			t.Errorf("the short name %s is missing", name)
		}
	}
}

func checkField(t *testing.T, root *apiextensionsv1.JSONSchemaProps, want upstreamField) {
	t.Helper()
	field, isRequired := lookUp(root, want.path)
	if field == nil {
		t.Errorf("%s is missing", want.path)
		return
	}

	gotType := field.Type
	if field.XIntOrString {
		gotType = "int-or-string"
	}
	wantType := want.typeName
	if strings.HasPrefix(wantType, "<") {
		wantType = "object"
	}
	if gotType != wantType {
		t.Errorf("%s has the type %q, want %q", want.path, gotType, wantType)
	}

	// Only berth writes a status, so what that requires refuses nobody's manifest.
	if isRequired && !want.isRequired && !strings.HasPrefix(want.path, ".status.") {
		t.Errorf("%s is required, but upstream leaves it optional", want.path)
	}
	for _, value := range want.enum {
		if !accepts(field, value) {
			t.Errorf("%s refuses the value %q", want.path, value)
		}
	}
}

// pathSteps makes a step of its own of each [] and {}.
var pathSteps = strings.NewReplacer("[]", ".[]", "{}", ".{}")

// lookUp returns the schema at a path, or nil if there is none, and whether its parent requires it.
func lookUp(root *apiextensionsv1.JSONSchemaProps, path string) (field *apiextensionsv1.JSONSchemaProps, isRequired bool) {
	field = root
	for step := range strings.SplitSeq(pathSteps.Replace(strings.TrimPrefix(path, ".")), ".") {
		isRequired = slices.Contains(field.Required, step)
		property, isProperty := field.Properties[step]
		switch {
		case isProperty:
			field = &property
		case step == "[]" && field.Items != nil:
			field = field.Items.Schema
		case step == "{}" && field.AdditionalProperties != nil:
			field = field.AdditionalProperties.Schema
		default:
			field = nil
		}
		if field == nil {
			return nil, false
		}
	}
	return field, isRequired
}

// accepts reports whether a field's enum has the value. A field with no enum accepts any.
func accepts(field *apiextensionsv1.JSONSchemaProps, value string) bool {
	return len(field.Enum) == 0 || slices.ContainsFunc(field.Enum, func(allowed apiextensionsv1.JSON) bool {
		return string(allowed.Raw) == strconv.Quote(value)
	})
}
