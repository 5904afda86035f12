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
	// tree parses the text again, since keeping its nodes for the sake of an error would take several times the memory.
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
	return d.locate(&fieldError{path: path, line: d.lineOf(path), err: fmt.Errorf(format, args...)})
}

// locate puts the file, the document and the line before an error.
func (d Document) locate(err error) error {
	title := ""
	if d.Unstructured != nil && d.GetKind() != "" {
		title = " (" + shorten(strings.TrimSpace(d.GetKind()+" "+d.GetName())) + ")"
	}
	line := d.line
	if field, isField := errors.AsType[*fieldError](err); isField {
		line = cmp.Or(field.line, line)
	}
	return fmt.Errorf("%s%s%s: %w", d.Place, title, onLine(line), err)
}

// shorten makes a user's text fit for one line of a message.
func shorten(text string) string {
	const maxLength = 300
	if len(text) > maxLength {
		text = strings.ToValidUTF8(text[:maxLength], "") + "..."
	}
	return humanize.Printable(text)
}

// fieldError is an error within a document. Its path is empty for a syntax error, and its line is 0 if that is not known.
type fieldError struct {
	path string
	line int
	err  error
}

func lineError(line int, err error) *fieldError { return &fieldError{line: line, err: err} }

func (e *fieldError) Error() string {
	if e.path == "" {
		return humanize.Printable(e.err.Error())
	}
	return shorten(e.path) + ": " + humanize.Printable(e.err.Error())
}

func (e *fieldError) Unwrap() error { return e.err }

// under puts the key or index of the enclosing value before the path.
func (e *fieldError) under(step string) *fieldError {
	if e.path != "" && e.path[0] != '[' {
		step += "."
	}
	e.path = step + e.path
	return e
}
