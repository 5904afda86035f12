package manifest

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

var newline = []byte("\n")

func isUTF16(content []byte) bool {
	return bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff})
}

// toText returns UTF-8 with no byte-order marks, whose lines end in line feeds.
func toText(content []byte) (_ []byte, err error) {
	if isUTF16(content) {
		content, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(content)
		if err != nil {
			return nil, err
		}
	}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	// Files that were joined end to end have a mark at the start of each.
	for _, ending := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(content, []byte(ending)) {
			content = bytes.ReplaceAll(content, []byte(ending), newline)
		}
	}
	number := 0
	for line := range bytes.Lines(content) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, lineError(number, errors.New("it is not UTF-8, nor UTF-16 with a byte-order mark: save it as UTF-8"))
		}
	}
	return content, nil
}
