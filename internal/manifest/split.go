package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// chunk is text that is parsed by itself: a document, or an item of a large List.
type chunk struct {
	text []byte
	// line is that of the file on which the text starts.
	line   int
	isJSON bool
}

// tree parses the chunk. The lines of its nodes are those of the file.
func (c chunk) tree() (*yaml.Node, error) {
	if len(c.text) > maxChunk {
		return nil, errChunkTooLarge
	}
	if c.isJSON {
		return c.jsonTree()
	}
	return c.yamlTree()
}

// split leaves out documents that hold only comments.
func split(text []byte) iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		// start is the offset of the current document, and is negative between documents.
		start := -1
		var startLine, offset, number int
		flush := func() bool {
			return start < 0 || chunk{text: text[start:offset], line: startLine}.splitJSON(yield)
		}
		for line := range bytes.Lines(text) {
			number++
			rest := line
			if isMarker(line) {
				if !flush() {
					return
				}
				start = -1
				rest = line[len("---"):]
			}
			offset += len(line)
			if start < 0 && line[0] != '%' && !isBlank(rest) {
				start = offset - len(rest)
				startLine = number
			}
		}
		flush()
	}
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) && (len(line) == 3 || isSpace(line[3]))
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

func isBlank(line []byte) bool {
	i := slices.IndexFunc(line, func(c byte) bool { return !isSpace(c) })
	return i < 0 || line[i] == '#'
}

// splitJSON yields each value if the chunk is JSON values throughout, and else the chunk.
func (c chunk) splitJSON(yield func(chunk) bool) bool {
	if start := bytes.TrimSpace(c.text); !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return yield(c)
	}
	var values []chunk
	for s := c.scan(); len(values) <= maxObjects; {
		value, err := s.nextValue()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return yield(c)
		}
		values = append(values, value)
	}
	for _, value := range values {
		if !yield(value) {
			return false
		}
	}
	return true
}

// cutItems takes the items out of a List, which is left with none. It finds none in any other chunk.
func (c chunk) cutItems() (list chunk, items []chunk) {
	if c.isJSON {
		return c.cutJSONItems()
	}
	const key = "items:"
	var (
		first   = -1 // the offset of the first item
		start   int  // the offset of the current item
		indent  int  // the column of the items' dashes
		offset  int
		number  = c.line
		inItems bool
	)
	for line := range bytes.Lines(c.text) {
		rest := bytes.TrimLeft(line, " ")
		depth := len(line) - len(rest)
		isItem := len(rest) > 1 && rest[0] == '-' && isSpace(rest[1])
		switch {
		case !inItems:
			inItems = bytes.HasPrefix(line, []byte(key)) && isBlank(line[len(key):])
		case isItem && (first < 0 || depth == indent) && len(items) <= maxObjects:
			if first < 0 {
				first = offset
				indent = depth
			}
			start = offset
			items = append(items, chunk{line: number})
		case !isBlank(line) && (first < 0 || depth <= indent && !isItem):
			return c.without(first, offset), items
		}
		offset += len(line)
		number++
		if first >= 0 {
			items[len(items)-1].text = c.text[start:offset]
		}
	}
	return c.without(first, offset), items
}

func (c chunk) without(from, to int) chunk {
	if from >= 0 {
		c.text = slices.Concat(c.text[:from], c.text[to:])
	}
	return c
}

func (c chunk) cutJSONItems() (list chunk, items []chunk) {
	// The text is known to be valid.
	s := c.scan()
	token, _ := s.Token()
	for isObject := token == json.Delim('{'); isObject && s.More(); {
		if key, _ := s.Token(); key == "items" {
			token, _ = s.Token()
			break
		}
		_, _ = s.nextValue()
	}
	if token != json.Delim('[') {
		return c, nil
	}
	first := int(s.InputOffset())
	for s.More() && len(items) <= maxObjects {
		item, _ := s.nextValue()
		items = append(items, item)
	}
	return c.without(first, int(s.InputOffset())), items
}
