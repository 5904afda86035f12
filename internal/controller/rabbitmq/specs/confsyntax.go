package specs

import (
	"errors"
	"regexp"
	"strings"
)

// trailingComment needs white space before the #, so that one inside a password is kept.
var trailingComment = regexp.MustCompile(`(^|\s)#.*$`)

// confValue returns the last value that rabbitmq.conf text gives to the key.
func confValue(conf, key string) string {
	var value string
	for line := range strings.Lines(conf) {
		name, rest, found := strings.Cut(line, "=")
		if !found || strings.TrimSpace(name) != key {
			continue
		}
		rest = strings.TrimSpace(rest)
		if quoted, isQuoted := unquote(rest); isQuoted {
			value = quoted
		} else {
			value = strings.TrimSpace(trailingComment.ReplaceAllString(rest, ""))
		}
	}
	return value
}

func unquote(text string) (string, bool) {
	for _, quote := range []string{"'''", "'"} {
		if rest, opens := strings.CutPrefix(text, quote); opens {
			if value, _, closes := strings.Cut(rest, quote); closes {
				return value, true
			}
		}
	}
	return "", false
}

// plainValue matches what RabbitMQ reads as it stands.
var plainValue = regexp.MustCompile(`^[^\s#'$]+$`)

// unsafeValue matches what RabbitMQ may change or refuse, also in quotes.
var unsafeValue = regexp.MustCompile(`[^ -~]|'|\$\(|^ | $|^$`)

var errUnwritable = errors.New("rabbitmq.conf cannot hold the value")

// confLine writes a setting so that the broker reads back exactly the value.
func confLine(key, value string) (string, error) {
	switch {
	case unsafeValue.MatchString(value):
		return "", errUnwritable
	case plainValue.MatchString(value):
		return key + " = " + value + "\n", nil
	}
	return key + " = '" + value + "'\n", nil
}
