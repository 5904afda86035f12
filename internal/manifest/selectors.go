package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// checkSelectors refuses a label with no value, as a template's unset variable leaves it. The server would drop it, and so select more.
func (d Document) checkSelectors() error {
	// A schema describes matchLabels, and selects nothing.
	if d.GetKind() == "CustomResourceDefinition" {
		return nil
	}
	if blank := blankLabelIn(d.Object); blank != nil {
		return d.FieldErrorf(blank.path, "%w", blank.err)
	}
	return nil
}

var errBlankLabel = errors.New(`it has no value, and the selector would match more without it: give one, or "" for an empty label`)

func blankLabelIn(value any) (first *fieldError) {
	switch value := value.(type) {
	case []any:
		for i, entry := range value {
			if found := blankLabelIn(entry); found != nil {
				return found.under(fmt.Sprintf("[%d]", i))
			}
		}
	case map[string]any:
		labels, _ := value["matchLabels"].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			if labels[key] == nil {
				return &fieldError{path: "matchLabels." + key, err: errBlankLabel}
			}
		}
		for key, field := range value {
			if found := blankLabelIn(field); found != nil {
				// Maps have no order, and the message must not change from one run to the next.
				found = found.under(key)
				if first == nil || found.path < first.path {
					first = found
				}
			}
		}
	}
	return first
}
