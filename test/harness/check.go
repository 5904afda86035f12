package harness

import (
	"fmt"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Equal returns the difference as an error, so that it serves both Must and Eventually. Empty and nil are alike.
func Equal[T any](what string, got, want T) error {
	return difference(what, cmp.Diff(want, got, cmpopts.EquateEmpty()))
}

// EqualUnordered is Equal, but ignores the order within slices of strings.
func EqualUnordered[T any](what string, got, want T) error {
	return difference(what, cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)))
}

func difference(what, diff string) error {
	if diff == "" {
		return nil
	}
	return fmt.Errorf("%s (-want +got):\n%s", what, diff)
}

// Contains fails for the first part that the text lacks.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}
