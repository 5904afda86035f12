package management

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// canonical is the same for values that the broker does not tell apart.
func canonical(value any) string {
	text, _ := json.Marshal(value)
	return strings.ReplaceAll(string(text), "[]", "{}")
}

// differences collects how two entities differ.
type differences []string

func compare[T any](d *differences, field string, found, wanted T) {
	has, wants := canonical(found), canonical(wanted)
	if has == wants {
		return
	}
	has = strings.Replace(has, "null", "unset", 1)
	wants = strings.Replace(wants, "null", "unset", 1)
	*d = append(*d, fmt.Sprintf("%s is %s, not %s", field, has, wants))
}

func (d *differences) compareTables(found, wanted Table) {
	both := Table{}
	maps.Copy(both, found)
	maps.Copy(both, wanted)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		compare(d, key, found[key], wanted[key])
	}
}

func (d *differences) String() string { return strings.Join(*d, "; ") }

func asSet(items []string) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(items)))...)
}
