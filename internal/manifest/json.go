package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// scanner is a JSON decoder that knows its line. The YAML parser would refuse some of JSON's escapes.
type scanner struct {
	*json.Decoder

	text          []byte
	line, counted int
}

func (p piece) scan() *scanner {
	s := &scanner{Decoder: json.NewDecoder(bytes.NewReader(p.text)), text: p.text, line: p.line}
	s.UseNumber()
	return s
}

// lineAt takes offsets in rising order.
func (s *scanner) lineAt(offset int) int {
	s.line, s.counted = s.line+bytes.Count(s.text[s.counted:offset], newline), offset
	return s.line
}

// length takes the place of a value that need not be copied.
type length int

func (l *length) UnmarshalJSON(text []byte) error {
	*l = length(len(text))
	return nil
}

// piece returns the text of the next value.
func (s *scanner) piece() (piece, error) {
	var size length
	if err := s.Decode(&size); err != nil {
		return piece{}, err
	}
	end := int(s.InputOffset())
	start := end - int(size)
	return piece{text: s.text[start:end], line: s.lineAt(start), isJSON: true}, nil
}

func (p piece) jsonTree() (*yaml.Node, error) { return p.scan().node() }

func (s *scanner) node() (*yaml.Node, error) {
	token, err := s.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: s.lineAt(int(s.InputOffset()))}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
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
