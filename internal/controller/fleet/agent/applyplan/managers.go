package applyplan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Managers are the names under which one work writes an object.
type Managers []string

// PatchManager is the name under which a manager writes what server-side apply cannot.
func PatchManager(manager string) string { return manager + "-patch" }

func (m Managers) has(name string) bool {
	return slices.ContainsFunc(m, func(manager string) bool { return name == manager || name == PatchManager(manager) })
}

// fieldsOf gives no fields for an entry that cannot be read, which the API server does not store.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return fieldpath.NewSet()
	}
	return set
}

// within returns the members of the set that are at or below one of the roots.
func within(set, roots *fieldpath.Set) *fieldpath.Set {
	return set.Difference(set.RecursiveDifference(roots))
}

// others names the managers, but for these, that hold any of the fields.
func (m Managers) others(object *unstructured.Unstructured, paths ...fieldpath.Path) []string {
	var names []string
	roots := fieldpath.NewSet(paths...)
	for _, entry := range object.GetManagedFields() {
		if !m.has(entry.Manager) && !within(fieldsOf(entry), roots).Empty() {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// split returns the fields that these managers hold, and those that the rest do.
func (m Managers) split(entries []metav1.ManagedFieldsEntry) (own, others *fieldpath.Set) {
	own, others = fieldpath.NewSet(), fieldpath.NewSet()
	for _, entry := range entries {
		if m.has(entry.Manager) {
			own = own.Union(fieldsOf(entry))
		} else {
			others = others.Union(fieldsOf(entry))
		}
	}
	return own, others
}

// transfer moves the fields that take picks from each entry, and the added ones, to those that the manager has applied.
func transfer(object *unstructured.Unstructured, manager string, added *fieldpath.Set, take func(string, *fieldpath.Set) *fieldpath.Set) {
	entries := object.GetManagedFields()
	own := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
	})
	if own < 0 {
		own = len(entries)
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: object.GetAPIVersion(), FieldsType: "FieldsV1",
		})
	}
	for i, entry := range entries {
		held := fieldsOf(entry)
		taken := take(entry.Manager, held)
		if i != own && !taken.Empty() {
			added = added.Union(taken)
			entries[i].FieldsV1 = encode(held.Difference(taken))
		}
	}
	held := fieldsOf(entries[own])
	if !added.Difference(held).Empty() {
		entries[own].FieldsV1 = encode(held.Union(added))
	}
	if !added.Empty() {
		object.SetManagedFields(slices.DeleteFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return fieldsOf(entry).Empty() }))
	}
}

func encode(set *fieldpath.Set) *metav1.FieldsV1 {
	// Its keys are strings and integers, which JSON always holds.
	content, _ := set.ToJSON()
	return metav1.NewFieldsV1(string(content))
}
