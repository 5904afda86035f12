package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func object(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  text: |\n    --- é\n"
}

func jsonObject(name string) string {
	return "{\n\t" + `"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}, "data": {"text": "--- é\n"}}`
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var (
	plain = object("a") + "---\n" + object("b")
	forms = map[string]string{
		"plain":              plain,
		"CRLF":               strings.ReplaceAll(plain, "\n", "\r\n"),
		"a byte-order mark":  "\ufeff" + plain,
		"a mark and CRLF":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"a converted mark":   utf16(unicode.LittleEndian, "\ufeff"+plain),
		"joined files":       "\ufeff" + object("a") + "\ufeff---\n" + object("b"),
		"UTF-16 LE":          utf16(unicode.LittleEndian, plain),
		"UTF-16 BE":          utf16(unicode.BigEndian, plain),
		"empty documents":    "# title\n---\n---\n" + object("a") + "...\n--- # next\n\n---\nnull\n---\n" + object("b") + "---\n",
		"JSON objects":       jsonObject("a") + jsonObject("b"),
		"a JSON array":       "[" + jsonObject("a") + "," + jsonObject("b") + "]",
		"a List":             `{"apiVersion": "v1", "kind": "List", "items": [` + jsonObject("a") + "," + jsonObject("b") + "]}",
		"CR alone":           strings.ReplaceAll(plain, "\n", "\r"),
		"PowerShell's >":     utf16(unicode.LittleEndian, strings.ReplaceAll(plain, "\n", "\r\n")),
		"JSON in UTF-16":     utf16(unicode.LittleEndian, jsonObject("a")+"\r\n"+jsonObject("b")),
		"JSON between ---":   "---\n" + jsonObject("a") + "\n--- " + jsonObject("b"),
		"JSON's own escapes": strings.ReplaceAll(jsonObject("a")+jsonObject("b"), `é`, `\u00e9`),
		"a directive":        "%YAML 1.1\n---\n" + object("a") + "...\n%YAML 1.2\n---\n" + object("b"),
		"a typed List": "apiVersion: v1\nkind: ConfigMapList\nitems:\n- {metadata: {name: a}, data: &data {text: \"--- é\\n\"}}\n" +
			"- {metadata: {name: b}, data: *data}\n",
		"a key before its merge": "- &first {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: \"--- é\\n\"}}\n" +
			"- metadata: {name: b}\n  <<: [*first, {kind: Other, data: {}}]\n",
		"anchors": "kind: List\nitems:\n- &first {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: \"--- é\\n\"}}\n" +
			"- <<: *first\n  metadata: {name: b}\n",
	}
)

func TestFormsOfTheSameObjects(t *testing.T) {
	for name, content := range forms {
		documents, err := Parse("f", []byte(content))
		got := ""
		for _, document := range documents {
			got += fmt.Sprintf("%s %q ", document.GetName(), document.Object["data"])
		}
		if want := `a map["text":"--- é\n"] b map["text":"--- é\n"] `; err != nil || got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

// TestValuesAreKubectls holds berth to the parser of kubectl, so that a file means the same to both.
func TestValuesAreKubectls(t *testing.T) {
	texts := []string{}
	for value := range strings.FieldsSeq(`yes No ON off y N true False TRUE tRUE ~ null Null "yes" 'on'
		0644 0o17 0x1F 0b11 08 1_000 +1 -0 1.0 1.10 1e3 1E-2 .5 1. 1,000
		12:30 00:1A:2B 2026-01-31 2026-01-31T12:00:00Z 1.2.3 9223372036854775807 9223372036854775808 1e30 = << 500m -.5 0.0`) {
		texts = append(texts, object("a")+"value: "+value)
	}
	tagsAndBlocks := []string{
		"!!str 12", "!!int '12'", "!!binary aGk=",
		">\n  a\n  b\n\n  c\n", "|+\n  a\n\n", "|-\n  a\n  # b\n", "a\n  b", `"a\tb\x41"`,
	}
	for _, value := range tagsAndBlocks {
		texts = append(texts, object("a")+"value: "+value)
	}
	definitions, _ := filepath.Glob("../../api/crds/*.yaml")
	for _, path := range definitions {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(content))
	}
	for _, text := range texts {
		var want unstructured.Unstructured
		encoded, err := yaml.YAMLToJSON([]byte(text))
		documents, parseErr := Parse("f", []byte(text))
		if err := errors.Join(err, want.UnmarshalJSON(encoded), parseErr); err != nil {
			t.Errorf("%.200s: %v", text, err)
		} else if diff := cmp.Diff(want.Object, documents[0].Object); diff != "" {
			t.Errorf("%.200s (-kubectl +berth):\n%s", text, diff)
		}
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	second := func(old, edited string) string {
		return object("a") + "---\n" + strings.Replace(object("b"), old, edited, 1)
	}
	for _, c := range [][2]string{
		{second("  name", "\tname"), "f, document 2, line 12: it is indented with a tab"},
		{second("  name: b", "  name: b\n\tnamespace: c"), "f, document 2, line 13: it is indented with a tab"},
		{second("  name", "\u00a0\u00a0name"), "line 12: it is indented with no-break spaces"},
		{second("\ndata:", "\n data:"), "f, document 2, line 13: did not find expected key: check this line's indentation"},
		{second("apiVersion: ", "apiVersion:\u00a0"), "line 9: it has a no-break space after its colon"},
		{second("kind: ", "kind:\u00a0"), "line 10: it has a no-break space after its colon"},
		{"```yaml\n" + object("a") + "```\n", "line 1: it is the fence of a Markdown block"},
		{second("name: b", "name: b: c"), "f, document 2, line 12: mapping values are not allowed"},
		{second("name: b", `name: "b`), "f, document 2, line 12: found unexpected end of stream: close the quote"},
		{second("name: b", "name: {{ .Name }}"), "f, document 2, line 12: metadata.name: it has a template's"},
		{second("name: b", "name: *hunter2"), "f, document 2, line 12: an alias has no anchor"},
		{second("name: b", "name: !hunter2"), "f, document 2, line 12: metadata.name: YAML reads a value that starts with ! as a tag"},
		{second("name: b", "name: b\n  name: c"), "f, document 2, line 13: metadata.name: it is given twice, first at line 12"},
		{second("name: b", "name: b\n  labels: {gpu: true}"), "f, document 2 (ConfigMap b), line 13: metadata.labels.gpu: it must be text"},
		{
			second("name: b", "name: b\nspec:\n  to:\n  - matchLabels:\n      rack:"),
			"line 16: spec.to[0].matchLabels.rack: it has no value, and the selector would match more",
		},
		{second("apiVersion", "apiversion"), `line 9: apiversion: unknown field "apiversion": did you mean apiVersion?`},
		{second("metadata", "metdata"), `line 11: metdata: unknown field "metdata": did you mean metadata?`},
		{second("  name", "name"), `line 12: name: unknown field "name": did you mean metadata.name?`},
		{second("name", "generateName"), "metadata.generateName: an apply needs a fixed name"},
		{object("a") + object("b"), "f, document 1, line 8: apiVersion: it is given twice, first at line 1: remove one, or put ---"},
		{"{\"kind\": \"A\",\n\"kind\": \"B\"}", "line 2: kind: it is given twice, first at line 1"},
		{"{\"kind\": \"A\"\n\"data\": 1}", "f, document 1, line 2: invalid character"},
		{"kind: ConfigMap", "apiVersion: it is missing"},
		{object(""), "line 4: metadata.name: it is missing"},
		{object("123"), "line 4: metadata.name: it must be text, not a number: put the value in quotes"},
		{"kind: List\nitems:\n- {apiVersion: v1}", "f, document 1, item 1, line 3: kind: it is missing"},
		{"kind: List\nitem: []", "did you mean items?"},
		{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "kubectl kustomize"},
		{"just words", "it is not an object"},
		{strings.ReplaceAll(object("a"), "é", "\xe9"), "f, line 7: it is not UTF-8"},
		{"\ufeff" + strings.ReplaceAll(object("a"), "é", "\xe9"), "f, line 7: it is not UTF-8"},
		{utf16(unicode.LittleEndian, "kind: A\n")[2:], "f, line 1: it is not UTF-8, nor UTF-16 with a byte-order mark"},
		{"\xff\xfe\x00\x00k\x00\x00\x00", "f, line 1: it is not UTF-8"},
	} {
		if _, err := Parse("f", []byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
}

func TestAFieldsLineIsFoundThroughListsAndAnchors(t *testing.T) {
	documents, err := Parse("f", []byte(`# A comment.
kind: List
items:
- &first
  apiVersion: v1
  kind: Service
  metadata:
    name: a
    labels:
      example.com/tier: web
  spec:
    ports:
    - port: 1
    - name: b
      port: 2
- <<: *first
  metadata: {name: b}`))
	if err != nil {
		t.Fatal(err)
	}
	for path, lines := range map[string][2]int{
		"spec.ports[1].port": {15, 15}, "spec.ports[1].absent": {14, 14}, "absent": {4, 16},
		"metadata.labels.example.com/tier": {10, 17}, "metadata.labels[example.com/tier]": {10, 17},
	} {
		for i, line := range lines {
			if got, want := documents[i].Where(path), fmt.Sprintf("f, document 1, item %d, line %d", i+1, line); got != want {
				t.Errorf("%s is in %s, want %s", path, got, want)
			}
		}
	}
}

func TestReadWalksFoldersButNotHiddenOnes(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{"a.yaml": object("a"), "sub/b.JSON": jsonObject("b"), ".git/c.yaml": "bad", "notes.md": "bad"}
	for path, content := range files {
		path = filepath.Join(dir, "real", path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("real", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	documents, err := Read([]string{filepath.Join(dir, "link"), "-"}, strings.NewReader(object("c")))
	if err != nil || len(documents) != 3 {
		t.Errorf("got %d documents, %v", len(documents), err)
	}
	if _, err := Read([]string{t.TempDir()}, nil); err == nil || !strings.Contains(err.Error(), "holds no objects") {
		t.Errorf("an empty folder gave %v", err)
	}
	if _, err := Read([]string{filepath.Join(dir, "real", "a.yml")}, nil); err == nil || !strings.HasSuffix(err.Error(), "a.yaml?") {
		t.Errorf("a misspelt path gave %v", err)
	}
}

// UTF-16 is full of NUL bytes, and must not be taken for a binary file, of which only the start is read.
func TestReadTakesAllOfALongFileInUTF16(t *testing.T) {
	content := utf16(unicode.LittleEndian, strings.Repeat(object("a")+"---\n", 200))
	documents, err := Read([]string{"-"}, strings.NewReader(content))
	if err != nil || len(documents) != 200 {
		t.Errorf("got %d documents, %v", len(documents), err)
	}
}

func FuzzParse(f *testing.F) {
	for _, content := range forms {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		documents, _ := Parse("f", content)
		for _, document := range documents {
			document.Where("metadata.name")
			encoded, err := document.DeepCopy().MarshalJSON()
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("f", encoded); err != nil || len(again) != 1 || !reflect.DeepEqual(again[0].Object, document.Object) {
				t.Fatalf("%s does not read back: %v", encoded, err)
			}
		}
	})
}

// FuzzLargeLists holds reading a List item by item to reading it whole.
func FuzzLargeLists(f *testing.F) {
	f.Add([]byte(forms["a List"]))
	f.Add([]byte(`apiVersion: v1
items:
# A comment.
- apiVersion: v1
  kind: A
  metadata:
    name: a
  text: |
    - b

-
  apiVersion: v1
  kind: A
  metadata: {name: b}
kind: List
`))
	f.Fuzz(func(t *testing.T, content []byte) {
		text, _ := normalizeText(content)
		for p := range split(text) {
			var inParts parser
			inParts.parseLargeList(Document{}, p)
			got, err := inParts.result()
			want, wholeErr := Parse("f", p.text)
			isSame := func(a, b Document) bool { return reflect.DeepEqual(a.Object, b.Object) }
			if err == nil && wholeErr == nil && !slices.EqualFunc(got, want, isSame) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
