package projection

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// MappingFor picks a version's mapping from those given, if any, and fills in what it leaves out.
func MappingFor(kind schema.GroupVersionKind, given []bindingv1.Mapping) bindingv1.Mapping {
	var chosen bindingv1.Mapping
	for _, mapping := range given {
		if mapping.Version == kind.Version || (mapping.Version == "*" && chosen.Version == "") {
			chosen = *mapping.DeepCopy()
		}
	}
	template := bindingv1.FixedPath(".spec.template")
	if kind.GroupKind() == (schema.GroupKind{Group: "batch", Kind: "CronJob"}) {
		template = ".spec.jobTemplate.spec.template"
	}
	chosen.Version = ""
	chosen.Annotations = cmp.Or(chosen.Annotations, template+".metadata.annotations")
	chosen.Volumes = cmp.Or(chosen.Volumes, template+".spec.volumes")
	if len(chosen.Containers) == 0 {
		chosen.Containers = []bindingv1.ContainerMapping{
			{Path: string(template) + ".spec.initContainers[*]", Name: ".name"}, {Path: string(template) + ".spec.containers[*]", Name: ".name"},
		}
	}
	for i := range chosen.Containers {
		container := &chosen.Containers[i]
		container.Env, container.VolumeMounts = cmp.Or(container.Env, ".env"), cmp.Or(container.VolumeMounts, ".volumeMounts")
	}
	return chosen
}

var field = regexp.MustCompile(`^(?:\.([\w-]+)|\['([^']+)'\])`)

// fieldsOf returns nil for what is no fixed path. client-go's parser would split a quoted name at its dots.
func fieldsOf(path bindingv1.FixedPath) (fields []string) {
	for rest := string(path); rest != ""; {
		match := field.FindStringSubmatch(rest)
		if match == nil {
			return nil
		}
		fields, rest = append(fields, match[1]+match[2]), rest[len(match[0]):]
	}
	return fields
}

// place is a spot in a workload of any kind, whose shape only its mapping knows.
type place struct {
	within map[string]any
	path   bindingv1.FixedPath
}

// read returns the zero value if nothing is there.
func read[T any](p place) (value T, _ error) {
	fields := fieldsOf(p.path)
	found, _, err := unstructured.NestedFieldNoCopy(p.within, fields...)
	value, fits := found.(T)
	if err != nil || fields == nil || (found != nil && !fits) {
		return value, fmt.Errorf("%s does not hold what the mapping says it does", p.path)
	}
	return value, nil
}

// write makes the way to a place that was read.
func (p place) write(value any) {
	parent, fields := p.within, fieldsOf(p.path)
	for _, name := range fields[:len(fields)-1] {
		child, _ := parent[name].(map[string]any)
		if child == nil {
			child = map[string]any{}
			parent[name] = child
		}
		parent = child
	}
	parent[fields[len(fields)-1]] = value
}

func (p place) remove() { unstructured.RemoveNestedField(p.within, fieldsOf(p.path)...) }

// container is one that a mapping found. Its places are within the workload itself.
type container struct {
	// id is its name, or its position if the mapping has no names.
	id          string
	isNamed     bool
	env, mounts place
}

func containersOf(workload map[string]any, mappings []bindingv1.ContainerMapping) (containers []container, _ error) {
	for _, mapping := range mappings {
		query := jsonpath.New("").AllowMissingKeys(true)
		if err := query.Parse("{" + strings.TrimPrefix(mapping.Path, "$") + "}"); err != nil {
			return nil, fmt.Errorf("%s is no JSONPath: %w", mapping.Path, err)
		}
		results, err := query.FindResults(workload)
		if err != nil || len(results) != 1 {
			return nil, fmt.Errorf("%s does not lead to containers", mapping.Path)
		}
		for i, result := range results[0] {
			content, isObject := reflect.TypeAssert[map[string]any](result)
			if !isObject {
				return nil, fmt.Errorf("%s matches what is no container: a list's path ends in [*]", mapping.Path)
			}
			c := container{fmt.Sprint(mapping.Path, " ", i), mapping.Name != "", place{content, mapping.Env}, place{content, mapping.VolumeMounts}}
			if c.isNamed {
				name, err := read[string](place{content, mapping.Name})
				if err != nil {
					return nil, err
				}
				c.id = cmp.Or(name, c.id)
			}
			containers = append(containers, c)
		}
	}
	return containers, nil
}
