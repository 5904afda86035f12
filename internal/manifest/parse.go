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
	var p parser
	p.parse(file{name: name, content: content})
	return p.result()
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

func (p *parser) result() ([]Document, error) {
	return p.documents, errors.Join(append(p.errs, p.stopped)...)
}

func (p *parser) fail(err error) {
	if p.stopped != nil {
		return
	}
	if len(p.errs) == maxErrors {
		p.stopped = errTooManyErrors
		return
	}
	p.errs = append(p.errs, err)
}

func (p *parser) stop(at Document, err error) {
	if p.stopped == nil {
		p.stopped = at.locate(err)
	}
}

func (p *parser) parse(f file) {
	if p.stopped != nil {
		return
	}
	text, err := normalizeText(f.content)
	if err != nil {
		p.fail(Document{Place: f.name}.locate(err))
		return
	}
	var chunks []chunk
	for c := range split(text) {
		p.chunks++
		if p.chunks > maxObjects {
			p.stop(Document{Place: f.name}, errTooManyObjects)
			return
		}
		chunks = append(chunks, c)
	}
	for i, c := range chunks {
		at := Document{Place: fmt.Sprintf("%s, document %d", f.name, i+1), line: c.line}
		if len(c.text) > maxChunk {
			p.parseLargeList(at, c)
		} else if node, value := p.decode(&at, c); node != nil {
			p.unpack(at, node, value, nil)
		}
	}
}

// decode gives the document its tree. It returns nil after an error, which it records.
func (p *parser) decode(at *Document, c chunk) (*yaml.Node, any) {
	if p.stopped != nil {
		return nil, nil
	}
	node, err := c.tree()
	if err != nil {
		p.fail(at.locate(err))
		return nil, nil
	}
	size, err := anchorSizes{}.measure(node, 0)
	if err != nil {
		p.fail(at.locate(err))
		return nil, nil
	}
	if err := p.count(size); err != nil {
		p.stop(*at, err)
		return nil, nil
	}
	value, fieldErr := valueOf(node)
	if fieldErr != nil {
		p.fail(at.locate(fieldErr))
		return nil, nil
	}
	at.tree = sync.OnceValue(func() *yaml.Node {
		again, _ := c.tree()
		return again
	})
	return node, value
}

func (p *parser) count(size expandedSize) error {
	p.values += size.values
	p.aliased += size.aliased
	p.bytes += size.bytes
	switch {
	case p.aliased > maxAliased:
		return errTooManyAliased
	case p.values > maxValues:
		return errTooManyValues
	case p.bytes > maxInput:
		return errTooMuchInput
	}
	return nil
}

// parseLargeList parses one item at a time, so that an export takes little more memory than its objects.
func (p *parser) parseLargeList(at Document, c chunk) {
	rest, items := c.cutItems()
	p.chunks += len(items)
	if p.chunks > maxObjects {
		p.stop(at, errTooManyObjects)
		return
	}
	if len(items) == 0 {
		p.fail(at.locate(c.whyTooLarge()))
		return
	}
	node, value := p.decode(&at, rest)
	if node == nil {
		return
	}
	fields, _ := value.(map[string]any)
	list := &unstructured.Unstructured{Object: fields}
	if fields != nil && !isList(list) {
		p.fail(at.locate(errChunkTooLarge))
		return
	}
	for i, c := range items {
		p.parseListItem(at.item(i, c.line), c, list)
	}
}

func (p *parser) parseListItem(item Document, c chunk, list *unstructured.Unstructured) {
	node, value := p.decode(&item, c)
	if node == nil {
		return
	}
	if c.isJSON {
		p.unpack(item, node, value, list)
		return
	}
	// With its dash, an item of YAML is a list of one.
	entries, _ := value.([]any)
	if len(entries) != 1 {
		p.fail(item.locate(errChunkTooLarge))
		return
	}
	first := func(node *yaml.Node) *yaml.Node { return node.Content[0] }
	p.unpack(item.within(first), first(node), entries[0], list)
}

// whyTooLarge tells a JSON List that is damaged, as by a download that was cut short, from what is no List.
func (c chunk) whyTooLarge() error {
	if !c.isJSON && startOfJSON.Match(c.text) {
		if err := c.jsonError(); err != nil {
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
func (p *parser) unpack(at Document, node *yaml.Node, value any, list *unstructured.Unstructured) {
	if p.stopped != nil {
		return
	}
	switch value := value.(type) {
	case nil:
	case []any:
		for i, entry := range value {
			child := resolve(node).Content[i]
			p.unpack(at.item(i, child.Line).within(func(node *yaml.Node) *yaml.Node { return node.Content[i] }), child, entry, list)
		}
	case map[string]any:
		at.Unstructured = &unstructured.Unstructured{Object: value}
		if isList(at.Unstructured) {
			p.unpackList(at, node)
			return
		}
		inheritKind(at.Unstructured, list)
		if err := cmp.Or(at.checkIdentity(), at.checkSelectors()); err != nil {
			p.fail(err)
			return
		}
		p.documents = append(p.documents, at)
		if len(p.documents) > maxObjects {
			p.stop(at, errTooManyObjects)
		}
	default:
		p.fail(at.Errorf("it is not an object: a document needs apiVersion, kind and metadata, each with a colon and a space"))
	}
}

func (p *parser) unpackList(at Document, node *yaml.Node) {
	itemsOf := func(list *yaml.Node) *yaml.Node {
		_, items := lookUp(list, "items")
		return items
	}
	if items := itemsOf(node); items != nil {
		p.unpack(at.within(itemsOf), items, at.Object["items"], at.Unstructured)
	} else if near := Nearest("items", slices.Collect(maps.Keys(at.Object))); near != "" {
		p.fail(at.FieldErrorf(near, "unknown field %q: did you mean items?", near))
	} else {
		p.fail(at.FieldErrorf("items", "it is missing: add it"))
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
