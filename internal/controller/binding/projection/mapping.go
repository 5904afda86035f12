package projection

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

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
			{Path: string(template) + ".spec.initContainers[*]", Name: ".name"},
			{Path: string(template) + ".spec.containers[*]", Name: ".name"},
		}
	}
	for i := range chosen.Containers {
		container := &chosen.Containers[i]
		container.Env = cmp.Or(container.Env, ".env")
		container.VolumeMounts = cmp.Or(container.VolumeMounts, ".volumeMounts")
	}
	return chosen
}

// container is one that a mapping found. Its fields point into the workload itself.
type container struct {
	// id is its name, or its position if it has none.
	id string
	// isNamed is true if the mapping says where its name is.
	isNamed     bool
	env, mounts field
}

func containersOf(workload map[string]any, mappings []bindingv1.ContainerMapping) ([]container, error) {
	var containers []container
	for _, mapping := range mappings {
		objects, err := findContainers(workload, mapping.Path)
		if err != nil {
			return nil, err
		}
		for i, object := range objects {
			c := container{
				id:      fmt.Sprint(mapping.Path, " ", i),
				isNamed: mapping.Name != "",
				env:     field{object: object, path: mapping.Env},
				mounts:  field{object: object, path: mapping.VolumeMounts},
			}
			if c.isNamed {
				name, err := read[string](field{object: object, path: mapping.Name})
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

// findContainers returns the objects that a JSONPath matches, without copying them.
func findContainers(workload map[string]any, path string) ([]map[string]any, error) {
	query := jsonpath.New("").AllowMissingKeys(true)
	if err := query.Parse("{" + strings.TrimPrefix(path, "$") + "}"); err != nil {
		return nil, fmt.Errorf("%s is no JSONPath: %w", path, err)
	}
	results, err := query.FindResults(workload)
	if err != nil || len(results) != 1 {
		return nil, fmt.Errorf("%s does not lead to containers", path)
	}
	var objects []map[string]any
	for _, result := range results[0] {
		object, isObject := reflect.TypeAssert[map[string]any](result)
		if !isObject {
			return nil, fmt.Errorf("%s matches what is no container: a list's path ends in [*]", path)
		}
		objects = append(objects, object)
	}
	return objects, nil
}
