package manifest

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	newline       = []byte("\n")
	byteOrderMark = []byte("\ufeff")

	errNotUTF8 = errors.New("it is not UTF-8, nor UTF-16 with a byte-order mark: save it as UTF-8")
)

// decodeText decodes content as its byte-order mark says. Content without one is passed through, and not repaired,
// because a replacement character in a password or a name would be applied unnoticed.
func decodeText(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

// normalizeText returns valid UTF-8 whose lines end in line feeds.
func normalizeText(content []byte) ([]byte, error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	// Files that were joined end to end, or converted with their mark, have further marks at the start of a line.
	text = bytes.TrimPrefix(text, byteOrderMark)
	for _, ending := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(text, []byte(ending)) {
			text = bytes.ReplaceAll(text, []byte(ending), newline)
		}
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || hasNUL(line) {
			return nil, lineError(number, errNotUTF8)
		}
	}
	return text, nil
}

// hasNUL reports a character that is valid UTF-8, but that neither YAML nor JSON allows.
func hasNUL(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }
