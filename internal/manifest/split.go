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

// piece is text that is parsed by itself: a document, or an item of a large List.
type piece struct {
	text []byte
	// line is that of the file on which the text starts.
	line   int
	isJSON bool
}

// tree parses the piece. The lines of its nodes are those of the file.
func (p piece) tree() (*yaml.Node, error) {
	if len(p.text) > maxPiece {
		return nil, errPieceTooLarge
	} else if p.isJSON {
		return p.jsonTree()
	}
	return p.yamlTree()
}

// split leaves out documents that hold only comments.
func split(text []byte) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		// start is negative between documents.
		start, startLine, offset, number := -1, 0, 0, 0
		flush := func() bool {
			return start < 0 || piece{text: text[start:offset], line: startLine}.splitJSON(yield)
		}
		for line := range bytes.Lines(text) {
			number++
			rest := line
			if isMarker(line) {
				if !flush() {
					return
				}
				start, rest = -1, line[len("---"):]
			}
			offset += len(line)
			if start < 0 && line[0] != '%' && !isBlank(rest) {
				start, startLine = offset-len(rest), number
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

// splitJSON yields each value if the piece is JSON values throughout, and else the piece.
func (p piece) splitJSON(yield func(piece) bool) bool {
	if start := bytes.TrimSpace(p.text); !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return yield(p)
	}
	var values []piece
	for s := p.scan(); len(values) <= maxObjects; {
		value, err := s.piece()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return yield(p)
		}
		values = append(values, value)
	}
	return !slices.ContainsFunc(values, func(value piece) bool { return !yield(value) })
}

// cutItems takes the items out of a List, which is left with none. It finds none in any other piece.
func (p piece) cutItems() (list piece, items []piece) {
	if p.isJSON {
		return p.cutJSONItems()
	}
	const key = "items:"
	// first and start are the offsets of the first item and of the current one, whose dashes are at indent.
	first, start, indent, offset, number, inItems := -1, 0, 0, 0, p.line, false
	for line := range bytes.Lines(p.text) {
		rest := bytes.TrimLeft(line, " ")
		depth := len(line) - len(rest)
		switch isItem := len(rest) > 1 && rest[0] == '-' && isSpace(rest[1]); {
		case !inItems:
			inItems = bytes.HasPrefix(line, []byte(key)) && isBlank(line[len(key):])
		case isItem && (first < 0 || depth == indent) && len(items) <= maxObjects:
			if first < 0 {
				first, indent = offset, depth
			}
			start, items = offset, append(items, piece{line: number})
		case !isBlank(line) && (first < 0 || depth <= indent && !isItem):
			return p.without(first, offset), items
		}
		offset, number = offset+len(line), number+1
		if first >= 0 {
			items[len(items)-1].text = p.text[start:offset]
		}
	}
	return p.without(first, offset), items
}

func (p piece) without(from, to int) piece {
	if from >= 0 {
		p.text = slices.Concat(p.text[:from], p.text[to:])
	}
	return p
}

func (p piece) cutJSONItems() (list piece, items []piece) {
	// The text is known to be valid.
	s := p.scan()
	token, _ := s.Token()
	for isObject := token == json.Delim('{'); isObject && s.More(); {
		if key, _ := s.Token(); key == "items" {
			token, _ = s.Token()
			break
		}
		_, _ = s.piece()
	}
	if token != json.Delim('[') {
		return p, nil
	}
	first := int(s.InputOffset())
	for s.More() && len(items) <= maxObjects {
		item, _ := s.piece()
		items = append(items, item)
	}
	return p.without(first, int(s.InputOffset())), items
}
