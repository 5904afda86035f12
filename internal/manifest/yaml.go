package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// padded is the text behind a blank line, because the parsers give no line for an error on their first.
func (c chunk) padded() io.Reader {
	return io.MultiReader(bytes.NewReader(newline), bytes.NewReader(c.text))
}

func (c chunk) yamlTree() (*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(c.padded())
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Line: c.line}, nil
	}
	if err != nil {
		return nil, c.syntaxError(err)
	}
	// The parser stops where it takes the document to end, and what follows must not be lost in silence.
	err = decoder.Decode(new(yaml.Node))
	if err == nil {
		return nil, errors.New("it has an unusual line break before a ---: save it with ordinary ones")
	}
	if !errors.Is(err, io.EOF) {
		return nil, c.syntaxError(err)
	}
	shiftLines(&document, c.line-2)
	return document.Content[0], nil
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, child := range node.Content {
		shiftLines(child, by)
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// grammarError matches the errors for which the parsers count lines from 0.
	grammarError      = regexp.MustCompile(`^did not find expected (key|node|'-'|','|<document)`)
	unknownAnchor     = regexp.MustCompile(`^unknown anchor '(.*)'`)
	startOfJSON       = regexp.MustCompile(`^\s*(//|/\*|(\[\s*)?\{\s*["/])`)
	noBreakAfterColon = regexp.MustCompile(`^[ -]*[\w./-]+:\x{a0}`)
	invalidIndent     = regexp.MustCompile(`^[ -]*[\t\x{a0}]`)

	// fixes are by the start of the parser's message.
	fixes = []struct{ prefix, advice string }{
		{"did not find expected key", "check this line's indentation and quotes"},
		{"did not find expected '-'", "check this line's indentation"},
		{"did not find expected ','", "close the bracket that opens here"},
		{"did not find expected <document", "check this line's indentation, or put --- between two objects"},
		{"mapping values are not allowed", "check this line's indentation, and put quotes around a value that has a colon"},
		{"could not find expected ':'", "put a colon and a space after the key"},
		{"found unexpected end of stream", "close the quote that opens here"},
		{"found character that cannot start", "put the value in quotes"},
		{"found unknown escape", "double each backslash, or use single quotes"},
	}
)

// splitParserError returns the error's line within the chunk, from 1, or 0 if the parser gives none.
func splitParserError(err error) (line int, message string) {
	parts := parserMessage.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1])
	if line > 0 && !grammarError.MatchString(parts[2]) {
		line--
	}
	return line, parts[2]
}

// syntaxError gives the parser's error the right line, and a fix.
func (c chunk) syntaxError(err error) error {
	line, message := splitParserError(err)
	lines := bytes.Split(c.text, newline)
	// The parser takes this for part of a longer text, and fails only further on.
	if i := slices.IndexFunc(lines[:min(line, len(lines))], noBreakAfterColon.Match); i >= 0 {
		return lineError(c.line+i, errNoBreakAfterColon)
	}
	anchor := unknownAnchor.FindStringSubmatch(message)
	switch {
	case strings.HasPrefix(message, "exceeded max depth"):
		return errTooDeep
	case startOfJSON.Match(c.text):
		if err := c.jsonError(); err != nil {
			return err
		}
	case anchor != nil:
		line = 1 + slices.IndexFunc(lines, func(text []byte) bool { return bytes.Contains(text, []byte("*"+anchor[1])) })
		// The name is left out, since it may be a password that starts with a star.
		message = "an alias has no anchor before it in this document: define one, or put a value that starts with * in quotes"
	case strings.HasPrefix(message, "did not find expected key"), strings.HasPrefix(message, "did not find expected '-'"):
		// Version 3 names the line where the block starts, and version 2 the line that does not fit.
		if err := yamlv2.NewDecoder(c.padded()).Decode(new(ignored)); err != nil {
			line, message = splitParserError(err)
		}
	case strings.Contains(message, "tab character") && line > 0 && line <= len(lines):
		line += max(0, slices.IndexFunc(lines[line-1:], invalidIndent.Match))
	}
	line = min(line, len(lines))
	if line == 0 {
		return errors.New(message)
	}
	return lineError(c.line+line-1, errors.New(withFix(message, lines[line-1])))
}

// ignored keeps a parser from building, and so from expanding, what it has read.
type ignored struct{}

func (*ignored) UnmarshalYAML(func(any) error) error { return nil }

func withFix(message string, line []byte) string {
	switch indent := invalidIndent.Find(line); {
	case bytes.HasSuffix(indent, []byte("\t")):
		return "it is indented with a tab, which YAML does not allow: use spaces"
	case indent != nil:
		return errNoBreakSpace.Error()
	case bytes.HasPrefix(line, []byte("```")):
		return "it is the fence of a Markdown block: remove the line"
	case bytes.Contains(line, []byte("{{")):
		return errTemplate.Error()
	}
	for _, fix := range fixes {
		if strings.HasPrefix(message, fix.prefix) {
			return message + ": " + fix.advice
		}
	}
	return message
}

// jsonError is for text that was meant as JSON, about which the YAML parser's words would mislead.
func (c chunk) jsonError() error {
	for s := c.scan(); ; {
		start := int(s.InputOffset())
		_, err := s.nextValue()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		// A decoder's offsets leave out the space between values.
		var syntax *json.SyntaxError
		if !errors.As(json.Unmarshal(c.text[start:], new(valueLength)), &syntax) {
			return nil
		}
		if strings.Contains(syntax.Error(), "exceeded max depth") {
			return errTooDeep
		}
		fix := "look for a missing comma, quote or bracket"
		if strings.Contains(syntax.Error(), "'/'") {
			fix = "JSON has no comments, so remove this one"
		}
		return lineError(s.lineAt(start+max(0, int(syntax.Offset)-1)), fmt.Errorf("%w: %s", syntax, fix))
	}
}
