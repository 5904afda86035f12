package status

import (
	"reflect"
	"slices"
	"strings"

	"berth.dev/berth/api"
)

// Ignored names fields that are set and have no effect, with the cause.
type Ignored struct {
	Fields []string
	Why    string
}

// SetUnsupported writes the condition Unsupported, or removes it if no field is ignored.
func (c Conditions) SetUnsupported(groups ...Ignored) {
	var sentences []string
	for _, group := range groups {
		if len(group.Fields) > 0 {
			sentences = append(sentences, strings.Join(group.Fields, ", ")+": "+group.Why)
		}
	}
	if len(sentences) == 0 {
		c.Remove(api.ConditionUnsupported)
		return
	}
	c.Set(api.ConditionUnsupported, true, "FieldsHaveNoEffect", strings.Join(sentences, "; "))
}

// FieldsSet lists the paths of a struct's fields that are not zero, apart from the excepted names.
func FieldsSet[T any](path string, value T, except ...string) []string {
	return fieldsSet(path, reflect.ValueOf(value), except)
}

func fieldsSet(path string, value reflect.Value, except []string) []string {
	var paths []string
	for field, fieldValue := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			paths = append(paths, fieldsSet(path, fieldValue, except)...)
		case !fieldValue.IsZero() && !slices.Contains(except, name):
			paths = append(paths, path+"."+name)
		}
	}
	return paths
}
