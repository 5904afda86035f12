package projection

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// RemoveUnrecorded takes out bindings that are in a workload, but not in its Record.
// Their ServiceBindings may be gone, so it finds out from the workload alone what they added.
func RemoveUnrecorded(workload *unstructured.Unstructured, mapping bindingv1.Mapping, uids []string) error {
	annotations, err := read[map[string]any](field{object: workload.Object, path: mapping.Annotations})
	if err != nil {
		return err
	}
	containers, err := containersOf(workload.Object, mapping.Containers)
	if err != nil {
		return err
	}
	envMappings, err := possibleEnvMappings(containers)
	if err != nil {
		return err
	}
	p := newProjector(Record{}, mapping, nil)
	for _, uid := range uids {
		b := Binding{UID: uid, Env: envMappings}
		b.Secret = stringAt(annotations, b.annotation("secret"))
		b.Type = stringAt(annotations, b.annotation("type"))
		b.Provider = stringAt(annotations, b.annotation("provider"))
		p.managed = append(p.managed, b)
	}
	return p.run(workload.Object)
}

// possibleEnvMappings returns each mapping that could have produced one of the containers' variables.
func possibleEnvMappings(containers []container) ([]bindingv1.EnvMapping, error) {
	var mappings []bindingv1.EnvMapping
	for _, c := range containers {
		env, err := readList(c.env)
		if err != nil {
			return nil, err
		}
		for _, variable := range env.items {
			fields, _ := variable.(entry)
			secretKey, _, _ := unstructured.NestedString(fields, "valueFrom", "secretKeyRef", "key")
			for _, key := range append([]string{secretKey}, overridableKeys...) {
				mappings = append(mappings, bindingv1.EnvMapping{Name: nameOf(variable), Key: key})
			}
		}
	}
	return mappings, nil
}
