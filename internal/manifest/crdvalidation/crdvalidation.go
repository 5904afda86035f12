// Package crdvalidation checks objects against a CRD that the API server does not have yet, with the server's own libraries.
package crdvalidation

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Schema is that of one version of a CRD.
type Schema struct {
	structural *structuralschema.Structural
	validator  validation.SchemaValidator
	rules      *cel.Validator
}

// New compiles a schema.
func New(external *apiextensionsv1.JSONSchemaProps) (*Schema, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &props, nil); err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	validator, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	return &Schema{structural: structural, validator: validator, rules: cel.NewValidator(structural, true, celconfig.PerCallLimit)}, nil
}

// Prune removes the fields that the schema lacks, and returns their paths.
func (s *Schema) Prune(object *unstructured.Unstructured) []string {
	return pruning.PruneWithOptions(object.Object, s.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

// WouldPrune returns the paths that Prune would remove, except for fields that hold nothing. It leaves the object as it is.
func (s *Schema) WouldPrune(object *unstructured.Unstructured) []string {
	pruned := object.DeepCopy()
	s.Prune(pruned)
	return missing("", object.Object, pruned.Object)
}

func missing(path string, before, after any) (paths []string) {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(before)) {
			inner := key
			if path != "" {
				inner = path + "." + key
			}
			if kept, found := after[key]; found {
				paths = append(paths, missing(inner, before[key], kept)...)
			} else if !isEmpty(before[key]) {
				paths = append(paths, inner)
			}
		}
	case []any:
		after, _ := after.([]any)
		for i := range after {
			paths = append(paths, missing(path+"["+strconv.Itoa(i)+"]", before[i], after[i])...)
		}
	}
	return paths
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// Validate gives the object its defaults, and returns why a new one would be refused.
func (s *Schema) Validate(ctx context.Context, object *unstructured.Unstructured) field.ErrorList {
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, s.structural)
	defaulting.Default(object.Object, s.structural)
	errs := validation.ValidateCustomResource(nil, object.Object, s.validator)
	if len(errs) == 0 {
		errs, _ = s.rules.Validate(ctx, nil, s.structural, object.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	return errs
}
