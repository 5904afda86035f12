package auditlog

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
)

// The annotations of a record. A write with none of the first two has changed nothing.
const (
	// createdAnnotation has the new object's name, which a request with generateName lacks.
	createdAnnotation = "berth.dev/created"
	fieldsAnnotation  = "berth.dev/fields"
	// dryRunAnnotation is needed because a deletion asks for a dry run in its body.
	dryRunAnnotation = "berth.dev/dry-run"
)

const (
	maxFields = 20
	// maxDepth reaches as far as the name of a label.
	maxDepth = 3
)

// bookkeeping changes along with everything else.
var bookkeeping = []string{
	"metadata.managedFields", "metadata.resourceVersion", "metadata.generation",
	"metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
}

// Annotator is an admission plugin that notes in a write's record what that changes. It refuses nothing.
type Annotator struct{}

// Handles implements admission.Interface.
func (Annotator) Handles(operation admission.Operation) bool { return operation != admission.Connect }

// Validate implements admission.ValidationInterface.
func (Annotator) Validate(ctx context.Context, request admission.Attributes, objects admission.ObjectInterfaces) error {
	switch {
	case !audit.AuditContextFrom(ctx).Enabled():
	case request.IsDryRun():
		audit.AddAuditAnnotation(ctx, dryRunAnnotation, "true")
	case request.GetOperation() == admission.Create:
		audit.AddAuditAnnotation(ctx, createdAnnotation, request.GetName())
	case request.GetOperation() == admission.Update:
		if fields := fieldsOf(request, objects); len(fields) > 0 {
			audit.AddAuditAnnotation(ctx, fieldsAnnotation, strings.Join(fields[:min(len(fields), maxFields)], " "))
		}
	}
	return nil
}

// fieldsOf returns those that an update changes.
func fieldsOf(request admission.Attributes, objects admission.ObjectInterfaces) []string {
	contentOf := func(object runtime.Object) (map[string]any, error) {
		if custom, isCustom := object.(runtime.Unstructured); isCustom {
			return custom.UnstructuredContent(), nil
		}
		// Kubernetes' own kinds come in internal types, whose fields have other names.
		versioned, err := objects.GetObjectConvertor().ConvertToVersion(object, request.GetKind().GroupVersion())
		if err != nil {
			return nil, err
		}
		return runtime.DefaultUnstructuredConverter.ToUnstructured(versioned)
	}
	before, beforeErr := contentOf(request.GetOldObject())
	after, afterErr := contentOf(request.GetObject())
	if beforeErr != nil || afterErr != nil {
		return []string{"unknown"}
	}
	return changedFields(nil, before, after)
}

// changedFields returns paths, and never values. It goes only into metadata, spec and status, since the keys of a Secret are content.
func changedFields(path []string, before, after map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	var fields []string
	for _, key := range slices.Compact(keys) {
		field := append(slices.Clone(path), key)
		if slices.Contains(bookkeeping, strings.Join(field, ".")) || reflect.DeepEqual(before[key], after[key]) {
			continue
		}
		beforeMap, _ := before[key].(map[string]any)
		afterMap, _ := after[key].(map[string]any)
		hasKeys := len(beforeMap)+len(afterMap) > 0
		if hasKeys && len(field) < maxDepth && slices.Contains([]string{"metadata", "spec", "status"}, field[0]) {
			fields = append(fields, changedFields(field, beforeMap, afterMap)...)
		} else {
			fields = append(fields, strings.Join(field, "."))
		}
	}
	return fields
}
