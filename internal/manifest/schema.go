package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

type props = apiextensionsv1.JSONSchemaProps

// Schema explains why a server has refused an object. Only the server decides whether an object is valid.
type Schema struct {
	// Root is the schema of a kind, and Named has the schemas that it refers to.
	Root  props
	Named map[string]props
}

// Violation is a field that its schema does not allow.
type Violation struct{ Path, Message string }

// location is a place in an object. Its value is nil where the object has none.
type location struct {
	schema props
	path   string
	value  any
	parent *location
}

// resolveRef resolves references. A type that is referred to has its name as its ID.
func (s Schema) resolveRef(schema props) props {
	if len(schema.AllOf) == 1 && schema.AllOf[0].Ref != nil {
		schema = schema.AllOf[0]
	}
	if schema.Ref != nil {
		name := path.Base(*schema.Ref)
		schema = s.Named[name]
		schema.ID = name
	}
	return schema
}

// field returns nil if the schema says nothing of that key.
func (s Schema) field(at *location, key string) *location {
	schema, isKnown := at.schema.Properties[key]
	if others := at.schema.AdditionalProperties; !isKnown && others != nil && others.Schema != nil {
		schema, isKnown = *others.Schema, true
	}
	if !isKnown {
		return nil
	}
	fields, _ := at.value.(map[string]any)
	return &location{schema: s.resolveRef(schema), path: at.pathOf(key), value: fields[key], parent: at}
}

func (at *location) pathOf(key string) string { return strings.TrimPrefix(at.path+"."+key, ".") }

// entry returns nil if the schema is not that of a list.
func (s Schema) entry(at *location, index string, value any) *location {
	if at.schema.Items == nil || at.schema.Items.Schema == nil {
		return nil
	}
	return &location{schema: s.resolveRef(*at.schema.Items.Schema), path: at.path + "[" + index + "]", value: value, parent: at}
}

// walk visits a location and then, if visit agrees, those within it that the schema knows.
func (s Schema) walk(at *location, visit func(*location) bool) {
	if at == nil || !visit(at) {
		return
	}
	switch value := at.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			s.walk(s.field(at, key), visit)
		}
	case []any:
		for i, entry := range value {
			s.walk(s.entry(at, strconv.Itoa(i), entry), visit)
		}
	}
}

// Violations returns the first few fields of an object that are unknown, of a wrong type, or not among the allowed values.
func (s Schema) Violations(object map[string]any) []Violation {
	const maxViolations = 20
	var violations []Violation
	s.walk(&location{schema: s.Root, value: object}, func(at *location) bool {
		if at.value == nil || len(violations) >= maxViolations {
			return false
		}
		if message := at.whyWrong(); message != "" {
			violations = append(violations, Violation{Path: at.path, Message: message})
			return false
		}
		fields, _ := at.value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if len(violations) < maxViolations && at.isUnknownField(key) {
				message := fmt.Sprintf("unknown field %q: %s", shorten(key), s.suggestField(at, key, fields[key]))
				violations = append(violations, Violation{Path: at.pathOf(key), Message: message})
			}
		}
		return true
	})
	return violations
}

// DropNulls removes the fields that have no value and must not be null, as creating an object does, and reports whether there were any.
func (s Schema) DropNulls(object map[string]any) (dropped bool) {
	s.walk(&location{schema: s.Root, value: object}, func(at *location) bool {
		fields, _ := at.value.(map[string]any)
		for key, value := range fields {
			if field := s.field(at, key); value == nil && field != nil && !field.schema.Nullable {
				delete(fields, key)
				dropped = true
			}
		}
		return true
	})
	return dropped
}

func (at *location) isUnknownField(key string) bool {
	_, isKnown := at.schema.Properties[key]
	allowsAny := len(at.schema.Properties) == 0 || ptr.Deref(at.schema.XPreserveUnknownFields, false)
	isResource := at.parent == nil || at.schema.XEmbeddedResource
	isImplicit := isResource && (key == "apiVersion" || key == "kind" || key == "metadata")
	return !isKnown && !allowsAny && !isImplicit
}

// whyWrong is empty for a value that fits, whatever is within it.
func (at *location) whyWrong() string {
	schema := at.schema
	found := typeOf(at.value)
	text, isText := at.value.(string)
	number, _ := at.value.(int64)
	switch {
	case strings.HasSuffix(schema.ID, "resource.Quantity"):
		if _, err := resource.ParseQuantity(strings.TrimSpace(fmt.Sprint(at.value))); err != nil {
			return "it must be a quantity, such as 2, 500m or 10Gi"
		}
	case schema.XIntOrString || schema.Format == "int-or-string":
		if found == "number" {
			return "it must be text or a whole number: put the value in quotes"
		}
		if !isText && found != "integer" {
			return "it must be text or a whole number, not " + typeWords[found]
		}
	case !fits(schema, at.value):
		return wrongType(schema.Type, at.value)
	case schema.Format == "int32" && (number > math.MaxInt32 || number < math.MinInt32):
		return "it is too far from 0: the most is " + strconv.Itoa(math.MaxInt32)
	case isText && text != "":
		return whyWrongText(schema, text)
	}
	return ""
}

func fits(schema props, value any) bool {
	found := typeOf(value)
	return schema.Type == "" || value == nil || schema.Type == found || schema.Type == "number" && found == "integer"
}

func whyWrongText(schema props, text string) string {
	switch schema.Format {
	case "byte":
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return "it must be base64: encode it, or move a Secret's plain text to stringData"
		}
	case "date-time":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			return "it must be a time such as 2026-01-31T12:00:00Z"
		}
	}
	choices := choicesOf(schema)
	if len(choices) == 0 || slices.Contains(choices, text) {
		return ""
	}
	fix := "give one of " + strings.Join(choices, ", ")
	if near := Nearest(text, choices); near != "" {
		fix = fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("it cannot be %q: %s", shorten(text), fix)
}

// choiceRule matches a CEL rule that takes the place of an enum, which a CRD uses to give a message of its own.
var choiceRule = regexp.MustCompile(`^self in \[('[^']*'(?:, ?'[^']*')*)\]$`)

func choicesOf(schema props) (choices []string) {
	for _, value := range schema.Enum {
		var choice string
		if json.Unmarshal(value.Raw, &choice) == nil {
			choices = append(choices, choice)
		}
	}
	for _, rule := range schema.XValidations {
		if list := choiceRule.FindStringSubmatch(rule.Rule); list != nil && len(choices) == 0 {
			for choice := range strings.SplitSeq(list[1], ",") {
				choices = append(choices, strings.Trim(choice, " '"))
			}
		}
	}
	return slices.DeleteFunc(choices, func(choice string) bool { return choice == "" })
}
