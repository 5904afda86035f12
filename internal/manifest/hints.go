package manifest

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Distance counts the typos between two names. Case and punctuation count for nothing, and two swapped letters for one.
func Distance(a, b string) int {
	x, y := letters(a), letters(b)
	// No name is this long, and the cost grows with the square.
	if len(x) > 300 || len(y) > 300 {
		return len(x) + len(y)
	}
	distance := levenshtein.ComputeDistance(x, y)
	for i := 1; distance == 2 && i < len(x); i++ {
		if x[:i-1]+x[i:i+1]+x[i-1:i]+x[i+1:] == y {
			return 1
		}
	}
	return distance
}

func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Nearest returns the candidate that a word is most likely a typo of, or "" if none is near.
func Nearest(word string, candidates []string) (nearest string) {
	least := min(len(word)/3, 3) + 1
	for _, candidate := range candidates {
		if distance := Distance(word, candidate); distance < least || distance == least && candidate < nearest {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// typeOf returns the name that a schema has for the type of a value.
func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64:
		return "integer"
	case float64:
		return "number"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "null"
}

var typeWords = map[string]string{
	"string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number", "array": "a list", "object": "a map",
}

// wrongType says how to fix a value that is not of a schema's type. It leaves out the value, which may be a password.
func wrongType(wanted string, value any) string {
	found := typeOf(value)
	start := "it must be " + typeWords[wanted]
	text, _ := value.(string)
	switch {
	case wanted == "string" && found == "boolean":
		return start + ", and YAML reads yes, no, On and Off as true or false: put the value in quotes"
	case wanted == "string" && (found == "integer" || found == "number"):
		return start + ", not a number: put the value in quotes"
	case fitsUnquoted(wanted, text):
		return start + ", not text: remove the quotes"
	case wanted == "array":
		return start + ", not " + typeWords[found] + ": start each entry with a dash"
	case wanted == "object" && found == "array":
		return start + ", not a list: remove the dashes"
	case wanted == "object":
		return start + ", not " + typeWords[found] + ": write each of its fields as name: value"
	case wanted == "integer" && found == "number":
		return start
	}
	return start + ", not " + typeWords[found]
}

// fitsUnquoted reports whether the text would be of the wanted type without its quotes.
func fitsUnquoted(wanted, text string) bool {
	switch wanted {
	case "boolean":
		_, isYAML11 := yaml11Booleans[text]
		return isYAML11 || strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	case "integer":
		_, err := strconv.Atoi(text)
		return err == nil
	case "number":
		return json.Unmarshal([]byte(text), new(float64)) == nil
	}
	return false
}
