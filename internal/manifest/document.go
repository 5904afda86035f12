package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.dev/berth/internal/runtime/humanize"
)

// Document is one object, and where it was read. Its kind may be one that berth has no type for.
type Document struct {
	*unstructured.Unstructured

	// Place is the file and the document within it.
	Place string

	line int
	// tree parses the text again, since keeping its nodes for the sake of a fault would take several times the memory.
	tree func() *yaml.Node
}

// Where names the file, the document and the line of a field.
func (d Document) Where(path string) string { return d.Place + onLine(cmp.Or(d.lineOf(path), d.line)) }

func onLine(line int) string {
	if line == 0 {
		return ""
	}
	return ", line " + strconv.Itoa(line)
}

// Errorf returns an error that says which document it is about.
func (d Document) Errorf(format string, args ...any) error {
	return d.FieldErrorf("", format, args...)
}

// FieldErrorf also names a field, such as spec.ports[0].name, with its line or else that of the nearest field above it.
func (d Document) FieldErrorf(path, format string, args ...any) error {
	return d.locate(&fault{path: path, line: d.lineOf(path), err: fmt.Errorf(format, args...)})
}

func (d Document) locate(err error) error {
	title, line := "", d.line
	if d.Unstructured != nil && d.GetKind() != "" {
		title = " (" + shorten(strings.TrimSpace(d.GetKind()+" "+d.GetName())) + ")"
	}
	if f, isFault := errors.AsType[*fault](err); isFault {
		line = cmp.Or(f.line, line)
	}
	return fmt.Errorf("%s%s%s: %w", d.Place, title, onLine(line), err)
}

// shorten makes a user's text fit for one line of a message.
func shorten(text string) string {
	const most = 300
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return humanize.Printable(text)
}

// fault is a mistake within a document. Its path is empty if the text has no fields yet, and its line 0 if that is not known.
type fault struct {
	path string
	line int
	err  error
}

func lineError(line int, err error) *fault { return &fault{line: line, err: err} }

func (e *fault) Error() string {
	if e.path == "" {
		return humanize.Printable(e.err.Error())
	}
	return shorten(e.path) + ": " + humanize.Printable(e.err.Error())
}

func (e *fault) Unwrap() error { return e.err }

// under puts the key or index of the enclosing value before the path.
func (e *fault) under(step string) *fault {
	if e.path != "" && e.path[0] != '[' {
		step += "."
	}
	e.path = step + e.path
	return e
}

// lookUp returns a map's first key of that name, and its value. Both are nil if it has none.
func lookUp(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	mapping = resolve(mapping)
	if mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	var merged []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value = resolve(mapping.Content[i]), mapping.Content[i+1]
		if isMerge(key) {
			merged = append(merged, mergedBy(value)...)
		} else if key.Value == name {
			return key, resolve(value)
		}
	}
	for _, source := range merged {
		key, value = lookUp(source, name)
		if key != nil {
			return key, value
		}
	}
	return nil, nil
}

// lineOf follows a path as far as it leads, and returns 0 if that is nowhere.
func (d Document) lineOf(path string) (line int) {
	if d.tree == nil || path == "" {
		return 0
	}
	for node := d.tree(); path != ""; {
		var at *yaml.Node
		at, node, path = step(resolve(node), strings.TrimPrefix(path, "."))
		if at == nil {
			break
		}
		line = at.Line
	}
	return line
}

// step takes the first index or key off a path. A key may stand in brackets, and may have dots of its own.
func step(node *yaml.Node, path string) (at, value *yaml.Node, rest string) {
	if inner, isBracketed := strings.CutPrefix(path, "["); isBracketed {
		inner, rest, _ = strings.Cut(inner, "]")
		if i, err := strconv.Atoi(inner); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
		at, value = lookUp(node, inner)
		return at, value, rest
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		at, value = lookUp(node, path[:end])
		if at != nil {
			return at, value, path[end:]
		}
	}
	return nil, nil, ""
}
