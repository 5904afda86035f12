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
	walk(wanted, nil, func(n node) {
		for name := range n.wanted {
			counts := map[string]int{}
			for _, entry := range itemsOf(n.wanted, name) {
				counts[entry.key.String()]++
				if counts[entry.key.String()] == 2 {
					found = append(found, n.pathTo(name, entry.key))
				}
			}
		}
	})
	slices.SortFunc(found, fieldpath.Path.Compare)
	return found
}

// Without returns a copy of the manifest that has none of those entries, and so can be applied.
func (d DuplicateKeys) Without(wanted *unstructured.Unstructured) *unstructured.Unstructured {
	rest := wanted.DeepCopy()
	duplicates := fieldpath.NewSet(d...)
	walk(rest, nil, func(n node) {
		for name := range n.wanted {
			entries := itemsOf(n.wanted, name)
			var kept []any
			for _, entry := range entries {
				if !duplicates.Has(n.pathTo(name, entry.key)) {
					kept = append(kept, entry.fields)
				}
			}
			switch len(kept) {
			case len(entries):
			case 0:
				delete(n.wanted, name)
			default:
				n.wanted[name] = kept
			}
		}
	})
	return rest
}

// Restore puts the entries into what an apply without them gave. The manifest's come in its order, and those of others keep their places.
func (d DuplicateKeys) Restore(wanted, merged *unstructured.Unstructured) {
	duplicates := fieldpath.NewSet(d...)
	walk(wanted, merged, func(n node) {
		for name := range n.wanted {
			isDuplicate := func(e listItem) bool { return duplicates.Has(n.pathTo(name, e.key)) }
			entries := itemsOf(n.wanted, name)
			if n.stored != nil && slices.ContainsFunc(entries, isDuplicate) {
				n.stored[name] = interleave(entries, itemsOf(n.stored, name), isDuplicate)
			}
		}
	})
}

func interleave(wanted, merged []listItem, isDuplicate func(listItem) bool) []any {
	byKey := map[string]fields{}
	isWanted := map[string]bool{}
	for _, e := range merged {
		byKey[e.key.String()] = e.fields
	}
	var pending, list []any
	for _, e := range wanted {
		content := byKey[e.key.String()]
		if content == nil || isDuplicate(e) {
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
			list = append(list, pending[0])
			pending = pending[1:]
			end = len(list)
		}
	}
	return slices.Insert(list, end, pending...)
}

// Reclaim gives the manager what it has patched, but for these entries, so that its next apply removes what the manifest has dropped.
func (d DuplicateKeys) Reclaim(stored *unstructured.Unstructured, manager string) {
	isPatched := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == PatchManager(manager) }
	if !slices.ContainsFunc(stored.GetManagedFields(), isPatched) {
		return
	}
	duplicates := fieldpath.NewSet(d...)
	transfer(stored, manager, fieldpath.NewSet(), func(holder string, held *fieldpath.Set) *fieldpath.Set {
		if holder != PatchManager(manager) {
			return fieldpath.NewSet()
		}
		return held.RecursiveDifference(duplicates)
	})
}
