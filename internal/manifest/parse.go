package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Document is one object, and where it was read. Its kind may be one that berth has no type for.
type Document struct {
	*unstructured.Unstructured

	// Place is the file and the document within it.
	Place string
}

// Errorf returns an error that says which document it is about.
func (d Document) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s (%s %s): %w", d.Place, d.GetKind(), d.GetName(), fmt.Errorf(format, args...))
}

// Parse reads YAML documents or JSON objects, in UTF-8 or UTF-16, and unpacks Lists.
func Parse(file string, content []byte) ([]Document, error) {
	content, err := toUTF8(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []Document
	var faults []error
	for i, piece := range split(content) {
		place := fmt.Sprintf("%s, document %d", file, i+1)
		value, err := piece.decode()
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", place, err))
			continue
		}
		found, err := unpack(place, value)
		documents, faults = append(documents, found...), append(faults, err)
	}
	return documents, errors.Join(faults...)
}

func toUTF8(content []byte) (_ []byte, err error) {
	if bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff}) {
		if content, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(content); err != nil {
			return nil, err
		}
	}
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 or UTF-16 text: save it as UTF-8")
	}
	// Files that were joined end to end have a mark at the start of each.
	content = bytes.ReplaceAll(bytes.TrimPrefix(content, []byte("\ufeff")), []byte("\n\ufeff"), []byte("\n"))
	return content, nil
}

// piece is the text of one document.
type piece struct {
	text []byte
	// linesBefore is how many lines of the file come before it.
	linesBefore int
}

var (
	documentStart = regexp.MustCompile(`^---(\s|$)`)
	noContent     = regexp.MustCompile(`^(%.*|(---|\.\.\.)?\s*(#.*)?)\s*$`)
)

// split leaves out documents that hold only comments.
func split(content []byte) []piece {
	if pieces := splitJSON(content); pieces != nil {
		return pieces
	}
	var pieces []piece
	var current piece
	hasContent, number := false, 0
	for line := range bytes.Lines(content) {
		if documentStart.Match(line) {
			if hasContent {
				pieces = append(pieces, current)
			}
			current, hasContent = piece{linesBefore: number}, false
		}
		current.text = append(current.text, line...)
		hasContent = hasContent || !noContent.Match(line)
		number++
	}
	if hasContent {
		pieces = append(pieces, current)
	}
	return pieces
}

// splitJSON returns nil unless the content is JSON values throughout.
func splitJSON(content []byte) (pieces []piece) {
	for decoder := json.NewDecoder(bytes.NewReader(content)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return pieces
		} else if err != nil {
			return nil
		}
		pieces = append(pieces, piece{text: value})
	}
}

func (p piece) decode() (value any, err error) {
	text := p.text
	if !json.Valid(text) {
		if text, err = yamlToJSON(p.text); err != nil {
			// Parsed again behind blank lines, it reports line numbers of the file.
			_, err = yamlToJSON(append(bytes.Repeat([]byte("\n"), p.linesBefore), p.text...))
			return nil, err
		}
	}
	repeated, err := kjson.UnmarshalStrict(text, &value, kjson.DisallowDuplicateFields)
	return value, errors.Join(append(repeated, err)...)
}

// yamlToJSON reads values as kubectl does. That parser's own check for repeated keys also refuses merged anchors.
func yamlToJSON(text []byte) ([]byte, error) {
	var repeated *yamlv3.TypeError
	if err := yamlv3.Unmarshal(text, new(any)); errors.As(err, &repeated) {
		return nil, fmt.Errorf("%s: remove one, or put --- between two objects", repeated.Errors[0])
	}
	return yaml.YAMLToJSON(text)
}

func unpack(place string, value any) ([]Document, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case []any:
		var documents []Document
		var faults []error
		for i, item := range value {
			found, err := unpack(fmt.Sprintf("%s, item %d", place, i+1), item)
			documents, faults = append(documents, found...), append(faults, err)
		}
		return documents, errors.Join(faults...)
	case map[string]any:
		object := &unstructured.Unstructured{Object: value}
		if items, hasItems := value["items"]; hasItems && strings.HasSuffix(object.GetKind(), "List") {
			return unpack(place, items)
		}
		if err := checkIdentity(object); err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		return []Document{{object, place}}, nil
	}
	return nil, fmt.Errorf("%s: it is not an object: a document needs apiVersion, kind and metadata", place)
}

func checkIdentity(object *unstructured.Unstructured) error {
	for _, path := range []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"} {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
		switch text, isText := value.(string); {
		case value != nil && !isText:
			return fmt.Errorf("%s must be text, not %v: put it in quotes", path, value)
		case text == "" && path != "metadata.namespace":
			return fmt.Errorf("%s is missing: add it", path)
		}
	}
	_, err := schema.ParseGroupVersion(object.GetAPIVersion())
	return err
}
