package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func aliasBomb(levels int, use string) string {
	bomb := object("a") + "a0: &a0 {x: y}\n"
	for i := range levels {
		bomb += fmt.Sprintf("a%d: &a%[1]d "+use+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return bomb
}

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func TestWhatIsPastALimitIsRefused(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	smallBomb := object("a") + "a: &a " + large[:4096] + "\nb: [" + strings.Repeat("*a, ", 2000) + "]\n---\n"
	for name, c := range map[string]struct {
		content string
		want    error
	}{
		"an alias bomb":          {aliasBomb(30, "[%s]"), errAliasBomb},
		"a bomb of merges":       {aliasBomb(30, "{<<: [%s]}"), errAliasBomb},
		"one long text, aliased": {object("a") + "a: &a " + large + "\nb: [" + strings.Repeat("*a, ", 9) + "]", errAliasBomb},
		"many smaller bombs":     {strings.Repeat(smallBomb, 40), errTooMuchInput},
		"bombs of many values":   {strings.Repeat(aliasBomb(5, "[%s]")+"---\n", 20), errTooManyAliased},
		"an alias of itself":     {object("a") + "a: &a [*a]", errAliasLoop},
		"just too deep":          {object("a") + "a: " + nested(maxDepth), errTooDeep},
		"just deep enough":       {object("a") + "a: " + nested(maxDepth-1), nil},
		"deep through aliases":   {object("a") + "a: &a " + nested(150) + "\nb: " + strings.Replace(nested(150), "[]", "[*a]", 1), errTooDeep},
		"very deep YAML":         {"a: " + nested(1<<20), errTooDeep},
		"very deep JSON":         {strings.Repeat(`{"a":`, 1<<20), errTooDeep},
		"a large document":       {object("a") + "a: " + strings.Repeat(large, 8), errChunkTooLarge},
		"very many documents":    {strings.Repeat("a\n---\n", maxObjects+1), errTooManyObjects},
		"very many errors":       {strings.Repeat("a\n---\n", maxErrors+1), errTooManyErrors},
	} {
		if _, err := Parse("f", []byte(c.content)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %.300v, want %v", name, err, c.want)
		}
	}
}

func TestValuesAreCountedOverAllFiles(t *testing.T) {
	r := parser{values: maxValues - 10}
	r.parse(file{"first", []byte(object("a"))})
	r.parse(file{"second", []byte(object("b"))})
	if documents, err := r.result(); len(documents) != 1 || !errors.Is(err, errTooManyValues) {
		t.Errorf("got %d objects, %v", len(documents), err)
	}
}

// endless is a stream of one byte, which counts how much of it was read.
type endless struct {
	fill byte
	read int
}

func (e *endless) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = e.fill
	}
	e.read += len(into)
	return len(into), nil
}

func TestTooMuchInputIsNotReadToItsEnd(t *testing.T) {
	text, binary := &endless{fill: 'y'}, &endless{}
	if _, err := Read([]string{"-"}, text); !errors.Is(err, errTooMuchInput) || text.read > maxInput+1 {
		t.Errorf("endless text gave %v after %d bytes", err, text.read)
	}
	if _, err := Read([]string{"-"}, binary); err == nil || binary.read > 1<<20 {
		t.Errorf("endless zeros gave %v after %d bytes", err, binary.read)
	}
	path := filepath.Join(t.TempDir(), "large.yaml")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxInput+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Read([]string{path}, nil); !errors.Is(err, errTooMuchInput) {
		t.Errorf("a large file gave %v", err)
	}
}

func TestAListMayBeLargerThanADocument(t *testing.T) {
	const count = 9
	text := strings.Repeat("x", 1<<20)
	yamlItem := "- apiVersion: v1\n  kind: A\n  metadata: {name: a}\n  text: " + text + "\n"
	jsonItem := ",{\n\"apiVersion\": \"v1\", \"kind\": \"A\",\n\"metadata\": {\"name\": \"a\"},\n\"text\": \"" + text + "\"}\n"
	for name, content := range map[string]string{
		"YAML": "apiVersion: v1\nitems:\n" + strings.Repeat(yamlItem, count) + "kind: List\n",
		"JSON": "{\n\"items\": [\n" + strings.Repeat(jsonItem, count)[1:] + `], "kind": "List"}`,
	} {
		documents, err := Parse("f", []byte(content))
		if err != nil || len(documents) != count {
			t.Fatalf("%s: got %d objects, %v", name, len(documents), err)
		}
		if last := documents[count-1]; last.Object["text"] != text || last.Where("text") != "f, document 1, item 9, line 38" {
			t.Errorf("%s: the last text is in %s", name, last.Where("text"))
		}
	}
}
