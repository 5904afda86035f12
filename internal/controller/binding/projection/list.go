package projection

import (
	"reflect"
	"slices"
)

// entry is a volume, a mount or a variable. It stays untyped so that fields unknown to berth are kept.
type entry = map[string]any

// list edits entries where they stand, since a new order alone would roll the workload out.
type list struct {
	place   place
	items   []any
	changed bool
}

func readList(p place) (*list, error) {
	items, err := read[[]any](p)
	return &list{place: p, items: items}, err
}

func text(item any, key string) string {
	fields, _ := item.(entry)
	value, _ := fields[key].(string)
	return value
}

// find returns the last entry of that name, which is the one that counts, or nil.
func (l *list) find(name string) entry {
	for _, item := range slices.Backward(l.items) {
		if text(item, "name") == name {
			return item.(entry)
		}
	}
	return nil
}

// set replaces the entry of the same name, or appends.
func (l *list) set(wanted entry) {
	switch i := slices.IndexFunc(l.items, func(item any) bool { return text(item, "name") == wanted["name"] }); {
	case i < 0:
		l.items, l.changed = append(l.items, wanted), true
	case !covers(l.items[i], wanted):
		l.items[i], l.changed = wanted, true
	}
}

func (l *list) drop(unwanted func(item any) bool) {
	before := len(l.items)
	l.items = slices.DeleteFunc(l.items, unwanted)
	l.changed = l.changed || len(l.items) != before
}

func (l *list) save() {
	if l.changed && len(l.items) == 0 {
		l.place.remove()
	} else if l.changed {
		l.place.write(l.items)
	}
}

// covers reports whether what was found has all that is wanted. An API server adds defaults.
func covers(found, wanted any) bool {
	switch wanted := wanted.(type) {
	case entry:
		fields, _ := found.(entry)
		for key, value := range wanted {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := found.([]any)
		return slices.EqualFunc(items, wanted, covers)
	}
	return reflect.DeepEqual(found, wanted)
}
