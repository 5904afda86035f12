package projection

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// referencePrefix and a binding's UID name the annotation that the reference runtime puts on a workload.
const referencePrefix = "projector.servicebinding.io/mapping-"

// LeftIn lists the UIDs of the bindings that the reference runtime has projected, and berth has not taken over.
func LeftIn(workload metav1.Object) (uids []string) {
	if owner := metav1.GetControllerOf(workload); owner != nil && owner.Kind == "Deployment" {
		// A ReplicaSet only has a copy of its Deployment's annotations.
		return nil
	}
	for key := range workload.GetAnnotations() {
		if uid, found := strings.CutPrefix(key, referencePrefix); found {
			uids = append(uids, uid)
		}
	}
	slices.Sort(uids)
	return uids
}

// RemoveLeft takes out some of those that LeftIn lists. Their ServiceBindings may be gone, so it goes by the workload alone.
func RemoveLeft(workload *unstructured.Unstructured, mapping bindingv1.Mapping, uids []string) error {
	if len(uids) == 0 {
		return nil
	}
	annotations, err := read[entry](place{workload.Object, mapping.Annotations})
	if err != nil {
		return err
	}
	containers, err := containersOf(workload.Object, mapping.Containers)
	if err != nil {
		return err
	}
	p := newProjector(Record{}, mapping, nil)
	for _, uid := range uids {
		b := Binding{UID: uid}
		b.Secret, b.Type, b.Provider = text(annotations, b.annotation("secret")), text(annotations, b.annotation("type")), text(annotations, b.annotation("provider"))
		for _, c := range containers {
			env, _ := readList(c.env)
			b.Env = append(b.Env, possibleMappings(env)...)
		}
		p.known = append(p.known, b)
	}
	forgetLeft(workload, uids)
	return p.run(workload.Object)
}

// possibleMappings has each mapping that could have given one of the variables.
func possibleMappings(env *list) (mappings []bindingv1.EnvMapping) {
	for _, variable := range env.items {
		fields, _ := variable.(entry)
		key, _, _ := unstructured.NestedString(fields, "valueFrom", "secretKeyRef", "key")
		for _, key := range append([]string{key}, overridable...) {
			mappings = append(mappings, bindingv1.EnvMapping{Name: text(variable, "name"), Key: key})
		}
	}
	return mappings
}

func forgetLeft(workload *unstructured.Unstructured, uids []string) {
	annotations := workload.GetAnnotations()
	before := len(annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		uid, found := strings.CutPrefix(key, referencePrefix)
		return found && slices.Contains(uids, uid)
	})
	if len(annotations) < before {
		workload.SetAnnotations(annotations)
	}
}
