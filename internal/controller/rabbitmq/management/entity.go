package management

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"
)

// Entity is something on a broker, as it is or as it should be.
type Entity interface {
	// Path is where the API has it. Entities with one path are one thing.
	Path() string
	// Differs says how the one that was found at its path is otherwise, or nothing.
	Differs(found Entity) string
	// Declare makes it, or changes what is there if the broker can.
	Declare(context.Context, *Client) error
	// Needs lists what must exist before it.
	Needs() []Need
}

// Need is something that an entity refers to.
type Need struct{ Kind, Name, Path string }

func vhostNeed(name string) Need { return Need{"Vhost", name, Path("vhosts", name)} }

// Inventory is what a broker has of one kind, by path.
type Inventory map[string]Entity

func list[T Entity](ctx context.Context, c *Client, collection string) ([]T, error) {
	entities, err := get[[]T](ctx, c, collection)
	if HasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	return entities, err
}

func inventoryOf[T Entity](entities []T, err error) (Inventory, error) {
	inventory := make(Inventory, len(entities))
	for _, entity := range entities {
		inventory[entity.Path()] = entity
	}
	return inventory, err
}

// Table holds arguments or settings, whose names and types only the broker knows.
type Table map[string]any

// UnmarshalJSON keeps whole numbers exact, and takes the empty list that Erlang writes for an empty table.
func (t *Table) UnmarshalJSON(text []byte) error {
	*t = (Table{})
	if string(text) == "[]" {
		return nil
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(text, (*map[string]any)(t))
}

// MarshalJSON never writes null, which the broker refuses.
func (t Table) MarshalJSON() ([]byte, error) {
	if t == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]any(t))
}

// canonical is the same for values that the broker does not tell apart.
func canonical(value any) string {
	text, _ := json.Marshal(value)
	return strings.ReplaceAll(string(text), "[]", "{}")
}

// differences collects how two entities differ.
type differences []string

func note[T any](d *differences, field string, found, wanted T) {
	if has, wants := canonical(found), canonical(wanted); has != wants {
		*d = append(*d, fmt.Sprintf("%s is %s, not %s", field, strings.Replace(has, "null", "unset", 1), strings.Replace(wants, "null", "unset", 1)))
	}
}

func (d *differences) noteTables(found, wanted Table) {
	both := Table{}
	maps.Copy(both, found)
	maps.Copy(both, wanted)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		note(d, key, found[key], wanted[key])
	}
}

func (d *differences) String() string { return strings.Join(*d, "; ") }

func asSet(items []string) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(items)))...)
}
