package applyplan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// DuplicateKeys are the keys that several entries of one list have. Kubernetes stores such lists, but server-side apply refuses them.
// No entry can be left out: a variable may refer to its earlier value, and a Service to either name of a port.
type DuplicateKeys []fieldpath.Path

// DuplicateKeysIn finds those of a manifest.
func DuplicateKeysIn(wanted *unstructured.Unstructured) DuplicateKeys {
	var found DuplicateKeys
	walk(wanted, nil, func(p node) {
		for name := range p.wanted {
			counts := map[string]int{}
			for _, entry := range itemsOf(p.wanted, name) {
				counts[entry.key.String()]++
				if counts[entry.key.String()] == 2 {
					found = append(found, p.pathTo(name, entry.key))
				}
			}
		}
	})
	slices.SortFunc(found, fieldpath.Path.Compare)
	return found
}

// Without returns a copy of the manifest that has none of those entries, and so can be applied.
func (r DuplicateKeys) Without(wanted *unstructured.Unstructured) *unstructured.Unstructured {
	rest, repeated := wanted.DeepCopy(), fieldpath.NewSet(r...)
	walk(rest, nil, func(p node) {
		for name := range p.wanted {
			entries := itemsOf(p.wanted, name)
			var kept []any
			for _, entry := range entries {
				if !repeated.Has(p.pathTo(name, entry.key)) {
					kept = append(kept, entry.fields)
				}
			}
			switch len(kept) {
			case len(entries):
			case 0:
				delete(p.wanted, name)
			default:
				p.wanted[name] = kept
			}
		}
	})
	return rest
}

// Restore puts the entries into what an apply without them gave. The manifest's come in its order, and those of others keep their places.
func (r DuplicateKeys) Restore(wanted, merged *unstructured.Unstructured) {
	repeated := fieldpath.NewSet(r...)
	walk(wanted, merged, func(p node) {
		for name := range p.wanted {
			isRepeated := func(e listItem) bool { return repeated.Has(p.pathTo(name, e.key)) }
			entries := itemsOf(p.wanted, name)
			if p.stored != nil && slices.ContainsFunc(entries, isRepeated) {
				p.stored[name] = interleave(entries, itemsOf(p.stored, name), isRepeated)
			}
		}
	})
}

func interleave(wanted, merged []listItem, isRepeated func(listItem) bool) []any {
	byKey, isWanted := map[string]fields{}, map[string]bool{}
	for _, e := range merged {
		byKey[e.key.String()] = e.fields
	}
	var pending, list []any
	for _, e := range wanted {
		content := byKey[e.key.String()]
		if content == nil || isRepeated(e) {
			content = e.fields
		}
		pending = append(pending, content)
		isWanted[e.key.String()] = true
	}
	end := 0
	for _, e := range merged {
		if !isWanted[e.key.String()] {
			list = append(list, e.fields)
		} else if len(pending) > 0 {
			list, pending = append(list, pending[0]), pending[1:]
			end = len(list)
		}
	}
	return slices.Insert(list, end, pending...)
}

// Reclaim gives the manager what it has patched, but for these entries, so that its next apply removes what the manifest has dropped.
func (r DuplicateKeys) Reclaim(stored *unstructured.Unstructured, manager string) {
	isPatched := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == PatchManager(manager) }
	if !slices.ContainsFunc(stored.GetManagedFields(), isPatched) {
		return
	}
	repeated := fieldpath.NewSet(r...)
	transfer(stored, manager, fieldpath.NewSet(), func(holder string, held *fieldpath.Set) *fieldpath.Set {
		if holder != PatchManager(manager) {
			return fieldpath.NewSet()
		}
		return held.RecursiveDifference(repeated)
	})
}
