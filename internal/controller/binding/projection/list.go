package projection

import (
	"reflect"
	"slices"
)

// entry is a volume, a mount or a variable. It stays untyped so that fields unknown to berth are kept.
type entry = map[string]any

// list edits entries where they stand, since a new order alone would roll the workload out.
type list struct {
	field   field
	items   []any
	changed bool
}

func readList(f field) (*list, error) {
	items, err := read[[]any](f)
	if err != nil {
		return nil, err
	}
	return &list{field: f, items: items}, nil
}

// stringAt returns "" if the item is not an object, or has no string at that key.
func stringAt(item any, key string) string {
	fields, _ := item.(entry)
	value, _ := fields[key].(string)
	return value
}

func nameOf(item any) string { return stringAt(item, "name") }

// find returns the last entry of that name, which is the one that counts, or nil.
func (l *list) find(name string) entry {
	for _, item := range slices.Backward(l.items) {
		if nameOf(item) == name {
			return item.(entry)
		}
	}
	return nil
}

// set replaces the entry of the same name, or appends.
func (l *list) set(desired entry) {
	i := slices.IndexFunc(l.items, func(item any) bool { return nameOf(item) == nameOf(desired) })
	switch {
	case i < 0:
		l.items = append(l.items, desired)
		l.changed = true
	case !covers(l.items[i], desired):
		l.items[i] = desired
		l.changed = true
	}
}

func (l *list) removeNamed(name string) {
	before := len(l.items)
	l.items = slices.DeleteFunc(l.items, func(item any) bool { return nameOf(item) == name })
	if len(l.items) < before {
		l.changed = true
	}
}

// save writes the list back, if it has changed.
func (l *list) save() {
	if !l.changed {
		return
	}
	if len(l.items) == 0 {
		l.field.remove()
	} else {
		l.field.write(l.items)
	}
}

// covers reports whether what was found has all that is desired. It may have more, since an API server adds defaults.
func covers(found, desired any) bool {
	switch desired := desired.(type) {
	case entry:
		fields, _ := found.(entry)
		for key, value := range desired {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := found.([]any)
		return slices.EqualFunc(items, desired, covers)
	}
	return reflect.DeepEqual(found, desired)
}
