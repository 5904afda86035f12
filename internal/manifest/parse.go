package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Parse reads YAML documents or JSON objects, in UTF-8 or UTF-16, and unpacks Lists.
func Parse(name string, content []byte) ([]Document, error) {
	var r parser
	r.parse(file{name: name, content: content})
	return r.result()
}

// parser gathers the objects and the errors of one command's files, and holds them to the limits.
type parser struct {
	documents []Document
	errs      []error
	// These count what has been read so far, with aliases expanded.
	chunks, values, aliased, bytes int
	// stopped is why nothing more is read.
	stopped error
}

func (r *parser) result() ([]Document, error) {
	return r.documents, errors.Join(append(r.errs, r.stopped)...)
}

func (r *parser) fail(err error) {
	if r.stopped != nil {
		return
	}
	if len(r.errs) == maxErrors {
		r.stopped = errTooManyErrors
		return
	}
	r.errs = append(r.errs, err)
}

func (r *parser) stop(at Document, err error) {
	if r.stopped == nil {
		r.stopped = at.locate(err)
	}
}

func (r *parser) parse(f file) {
	if r.stopped != nil {
		return
	}
	text, err := normalizeText(f.content)
	if err != nil {
		r.fail(Document{Place: f.name}.locate(err))
		return
	}
	var chunks []chunk
	for p := range split(text) {
		r.chunks++
		if r.chunks > maxObjects {
			r.stop(Document{Place: f.name}, errTooManyObjects)
			return
		}
		chunks = append(chunks, p)
	}
	for i, p := range chunks {
		at := Document{Place: fmt.Sprintf("%s, document %d", f.name, i+1), line: p.line}
		if len(p.text) > maxChunk {
			r.parseLargeList(at, p)
		} else if node, value := r.decode(&at, p); node != nil {
			r.unpack(at, node, value, nil)
		}
	}
}

// decode gives the document its tree. It returns nil after an error, which it records.
func (r *parser) decode(at *Document, p chunk) (*yaml.Node, any) {
	if r.stopped != nil {
		return nil, nil
	}
	node, err := p.tree()
	if err != nil {
		r.fail(at.locate(err))
		return nil, nil
	}
	size, err := anchorSizes{}.measure(node, 0)
	if err != nil {
		r.fail(at.locate(err))
		return nil, nil
	}
	if err := r.count(size); err != nil {
		r.stop(*at, err)
		return nil, nil
	}
	value, fieldErr := valueOf(node)
	if fieldErr != nil {
		r.fail(at.locate(fieldErr))
		return nil, nil
	}
	at.tree = sync.OnceValue(func() *yaml.Node {
		again, _ := p.tree()
		return again
	})
	return node, value
}

func (r *parser) count(size expandedSize) error {
	r.values += size.values
	r.aliased += size.aliased
	r.bytes += size.bytes
	switch {
	case r.aliased > maxAliased:
		return errTooManyAliased
	case r.values > maxValues:
		return errTooManyValues
	case r.bytes > maxInput:
		return errTooMuchInput
	}
	return nil
}

// parseLargeList parses one item at a time, so that an export takes little more memory than its objects.
func (r *parser) parseLargeList(at Document, p chunk) {
	rest, items := p.cutItems()
	r.chunks += len(items)
	if r.chunks > maxObjects {
		r.stop(at, errTooManyObjects)
		return
	}
	if len(items) == 0 {
		r.fail(at.locate(p.whyTooLarge()))
		return
	}
	node, value := r.decode(&at, rest)
	if node == nil {
		return
	}
	fields, _ := value.(map[string]any)
	list := &unstructured.Unstructured{Object: fields}
	if fields != nil && !isList(list) {
		r.fail(at.locate(errChunkTooLarge))
		return
	}
	for i, p := range items {
		r.parseListItem(at.item(i, p.line), p, list)
	}
}

func (r *parser) parseListItem(item Document, p chunk, list *unstructured.Unstructured) {
	node, value := r.decode(&item, p)
	if node == nil {
		return
	}
	if p.isJSON {
		r.unpack(item, node, value, list)
		return
	}
	// With its dash, an item of YAML is a list of one.
	entries, _ := value.([]any)
	if len(entries) != 1 {
		r.fail(item.locate(errChunkTooLarge))
		return
	}
	first := func(node *yaml.Node) *yaml.Node { return node.Content[0] }
	r.unpack(item.within(first), first(node), entries[0], list)
}

// whyTooLarge tells a JSON List that is damaged, as by a download that was cut short, from what is no List.
func (p chunk) whyTooLarge() error {
	if !p.isJSON && startOfJSON.Match(p.text) {
		if err := p.jsonError(); err != nil {
			return err
		}
	}
	return errChunkTooLarge
}

func (d Document) item(i, line int) Document {
	return Document{Place: fmt.Sprintf("%s, item %d", d.Place, i+1), line: line, tree: d.tree}
}

// within narrows the document's tree to a part of it.
func (d Document) within(part func(*yaml.Node) *yaml.Node) Document {
	whole := d.tree
	d.tree = func() *yaml.Node { return part(resolve(whole())) }
	return d
}

// isList tells a List from an object whose kind merely ends in that word.
func isList(object *unstructured.Unstructured) bool {
	return object.GetKind() == "List" || strings.HasSuffix(object.GetKind(), "List") && object.GetName() == ""
}

// unpack adds the objects in a value. List is the one that it is an item of, or nil.
func (r *parser) unpack(at Document, node *yaml.Node, value any, list *unstructured.Unstructured) {
	if r.stopped != nil {
		return
	}
	switch value := value.(type) {
	case nil:
	case []any:
		for i, entry := range value {
			child := resolve(node).Content[i]
			r.unpack(at.item(i, child.Line).within(func(node *yaml.Node) *yaml.Node { return node.Content[i] }), child, entry, list)
		}
	case map[string]any:
		at.Unstructured = &unstructured.Unstructured{Object: value}
		if isList(at.Unstructured) {
			r.unpackList(at, node)
			return
		}
		inheritKind(at.Unstructured, list)
		if err := cmp.Or(at.checkIdentity(), at.checkSelectors()); err != nil {
			r.fail(err)
			return
		}
		r.documents = append(r.documents, at)
		if len(r.documents) > maxObjects {
			r.stop(at, errTooManyObjects)
		}
	default:
		r.fail(at.Errorf("it is not an object: a document needs apiVersion, kind and metadata, each with a colon and a space"))
	}
}

func (r *parser) unpackList(at Document, node *yaml.Node) {
	itemsOf := func(list *yaml.Node) *yaml.Node {
		_, items := lookUp(list, "items")
		return items
	}
	if items := itemsOf(node); items != nil {
		r.unpack(at.within(itemsOf), items, at.Object["items"], at.Unstructured)
	} else if near := Nearest("items", slices.Collect(maps.Keys(at.Object))); near != "" {
		r.fail(at.FieldErrorf(near, "unknown field %q: did you mean items?", near))
	} else {
		r.fail(at.FieldErrorf("items", "it is missing: add it"))
	}
}

// inheritKind completes an item of a typed List, such as a SecretList, in which the API server leaves the kind out.
func inheritKind(item, list *unstructured.Unstructured) {
	if list == nil || list.GetKind() == "List" {
		return
	}
	for field, value := range map[string]string{"apiVersion": list.GetAPIVersion(), "kind": strings.TrimSuffix(list.GetKind(), "List")} {
		if item.Object[field] == nil {
			item.Object[field] = value
		}
	}
}
