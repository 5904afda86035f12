package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func object(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  text: |\n    --- é\n"
}

func jsonObject(name string) string {
	return "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"" + name + "\"}, \"data\": {\"text\": \"--- é\\n\"}}"
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var (
	plain = object("a") + "---\n" + object("b")
	forms = map[string]string{
		"plain":             plain,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"a byte-order mark": "\ufeff" + plain,
		"joined files":      "\ufeff" + object("a") + "\ufeff---\n" + object("b"),
		"UTF-16 LE":         utf16(unicode.LittleEndian, plain),
		"UTF-16 BE":         utf16(unicode.BigEndian, plain),
		"empty documents":   "# title\n---\n---\n" + object("a") + "...\n--- # next\n\n---\nnull\n---\n" + object("b") + "---\n",
		"JSON objects":      jsonObject("a") + jsonObject("b"),
		"a JSON array":      "[" + jsonObject("a") + "," + jsonObject("b") + "]",
		"a List":            `{"apiVersion": "v1", "kind": "List", "items": [` + jsonObject("a") + "," + jsonObject("b") + "]}",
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

func TestErrorsNameThePlace(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for content, want := range map[string]string{
		object("a") + "---\nkind: a\n b: [":          "f, document 2: yaml: line 10",
		object("a") + object("b"):                    `f, document 1: line 8: mapping key "apiVersion" already defined at line 1: remove one, or put ---`,
		`{"kind": "A", "kind": "B"}`:                 `duplicate field "kind"`,
		"kind: ConfigMap":                            "apiVersion is missing",
		object(""):                                   "metadata.name is missing",
		object("123"):                                "metadata.name must be text, not 123: put it in quotes",
		"kind: List\nitems: [{apiVersion: v1}]":      "f, document 1, item 1: kind is missing",
		"just words":                                 "it is not an object",
		strings.ReplaceAll(object("a"), "é", "\xe9"): "save it as UTF-8",
		bomb: "excessive aliasing",
	} {
		if _, err := Parse("f", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadWalksFoldersButNotHiddenOnes(t *testing.T) {
	dir := t.TempDir()
	for path, content := range map[string]string{"a.yaml": object("a"), "sub/b.JSON": jsonObject("b"), ".git/c.yaml": "bad", "notes.md": "bad"} {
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
}

func FuzzParse(f *testing.F) {
	for _, content := range forms {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		documents, _ := Parse("f", content)
		for _, document := range documents {
			encoded, err := document.DeepCopy().MarshalJSON()
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("f", encoded); err != nil || len(again) != 1 || again[0].GetName() != document.GetName() {
				t.Fatalf("%s does not read back: %v", encoded, err)
			}
		}
	})
}
