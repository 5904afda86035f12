package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonScanner is a JSON decoder that knows its line. The YAML parser would refuse some of JSON's escapes.
type jsonScanner struct {
	*json.Decoder

	text []byte
	// line is the file's line at the offset counted.
	line    int
	counted int
}

func (c chunk) scan() *jsonScanner {
	s := &jsonScanner{Decoder: json.NewDecoder(bytes.NewReader(c.text)), text: c.text, line: c.line}
	s.UseNumber()
	return s
}

// lineAt takes offsets in rising order.
func (s *jsonScanner) lineAt(offset int) int {
	s.line += bytes.Count(s.text[s.counted:offset], newline)
	s.counted = offset
	return s.line
}

// valueLength decodes to the length of a value's text, so that the value is not copied.
type valueLength int

func (l *valueLength) UnmarshalJSON(text []byte) error {
	*l = valueLength(len(text))
	return nil
}

// nextValue returns the text of the next value.
func (s *jsonScanner) nextValue() (chunk, error) {
	var size valueLength
	if err := s.Decode(&size); err != nil {
		return chunk{}, err
	}
	end := int(s.InputOffset())
	start := end - int(size)
	return chunk{text: s.text[start:end], line: s.lineAt(start), isJSON: true}, nil
}

func (c chunk) jsonTree() (*yaml.Node, error) { return c.scan().node() }

func (s *jsonScanner) node() (*yaml.Node, error) {
	token, err := s.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: s.lineAt(int(s.InputOffset()))}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value = token
		node.Style = yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for s.More() {
			child, err := s.node()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = s.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
