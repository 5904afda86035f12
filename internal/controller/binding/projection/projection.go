// Package projection puts bindings into a workload, and takes them out again. It edits objects in memory, and does no I/O.
//
// A workload can be of any kind, so it is unstructured, and a mapping says where its containers, volumes and pod annotations are.
// [Project] notes what it adds in a [Record] on the workload, so that it later removes that and nothing else.
package projection

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// Project edits the workload so that it has just the given bindings. Where two want the same folder or variable,
// the earlier one gets it. After an error, the workload must not be used.
func Project(workload *unstructured.Unstructured, mapping bindingv1.Mapping, bindings []Binding) (Problems, error) {
	previous := RecordOf(workload, workload.GetKind())
	if len(previous.Bindings) > 0 && (len(bindings) == 0 || !reflect.DeepEqual(previous.Mapping, mapping)) {
		// Bindings are taken out by the mapping that put them in. An error means that the workload no longer has those fields.
		_ = newProjector(previous, previous.Mapping, nil).run(workload.Object)
		previous = Record{}
	}
	p := newProjector(previous, mapping, bindings)
	if len(bindings) > 0 {
		if err := p.run(workload.Object); err != nil {
			return nil, err
		}
	}
	if err := setRecord(workload, p.next); err != nil {
		return nil, err
	}
	return p.problems, nil
}

// projector edits one workload by one mapping.
type projector struct {
	// previous is the workload's record before the edit, and next is built up during it.
	previous, next Record
	desired        []Binding
	// managed are the bindings whose volumes, mounts and annotations berth may remove: the previous and the desired ones.
	managed []Binding
	// mounted holds the UIDs of the bindings that some container has taken.
	mounted  sets.Set[string]
	problems Problems
}

func newProjector(previous Record, mapping bindingv1.Mapping, desired []Binding) *projector {
	return &projector{
		previous: previous,
		next:     Record{Mapping: mapping, Variables: map[string][]string{}},
		desired:  desired,
		managed:  slices.Concat(previous.Bindings, desired),
		mounted:  sets.New[string](),
		problems: Problems{},
	}
}

func (p *projector) run(workload map[string]any) error {
	mapping := p.next.Mapping
	containers, err := containersOf(workload, mapping.Containers)
	if err != nil {
		return err
	}
	volumes, err := readList(field{object: workload, path: mapping.Volumes})
	if err != nil {
		return err
	}
	annotationsField := field{object: workload, path: mapping.Annotations}
	annotations, err := read[map[string]any](annotationsField)
	if err != nil {
		return err
	}
	if len(containers) == 0 && len(p.desired) > 0 {
		return errors.New("there is no container at " + mapping.Containers[len(mapping.Containers)-1].Path)
	}

	for _, c := range containers {
		if err := p.editContainer(c); err != nil {
			return err
		}
	}
	for _, b := range p.desired {
		if p.mounted.Has(b.UID) {
			p.next.Bindings = append(p.next.Bindings, b)
		} else {
			p.problems.add(b, "NoContainer", "it has none of the containers %s", strings.Join(b.Containers, ", "))
		}
	}
	p.editVolumes(volumes)
	p.editAnnotations(annotationsField, annotations)
	return nil
}

func (p *projector) editVolumes(volumes *list) {
	for _, b := range p.managed {
		if !p.mounted.Has(b.UID) {
			volumes.removeNamed(b.volumeName())
		}
	}
	for _, b := range p.next.Bindings {
		volumes.set(b.volume())
	}
	volumes.save()
}

// editAnnotations takes the field of the pods' annotations, and what was read from it.
func (p *projector) editAnnotations(at field, annotations map[string]any) {
	if annotations == nil {
		annotations = map[string]any{}
	}
	for _, b := range p.managed {
		for key := range b.annotations() {
			delete(annotations, key)
		}
	}
	for _, b := range p.next.Bindings {
		for key, value := range b.annotations() {
			if value != "" {
				annotations[key] = value
			}
		}
	}
	hadBindings := len(p.managed) > len(p.desired)
	if len(annotations) > 0 {
		at.write(annotations)
	} else if hadBindings {
		at.remove()
	}
}

func (p *projector) managesVolume(name string) bool {
	return slices.ContainsFunc(p.managed, func(b Binding) bool { return b.volumeName() == name })
}
