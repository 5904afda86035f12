// Package projection puts bindings into a workload and takes them out again. It calls nothing.
package projection

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

const (
	// RecordAnnotation on a workload has its Record.
	RecordAnnotation = "berth.dev/service-bindings"

	rootVariable = "SERVICE_BINDING_ROOT"
	defaultRoot  = "/bindings"
)

// Record is what berth has added to a workload, and by which mapping.
type Record struct {
	// Kind tells it from a copy: a Deployment, for one, hands its annotations to its ReplicaSets.
	Kind     string            `json:"kind"`
	Mapping  bindingv1.Mapping `json:"mapping"`
	Bindings []Binding         `json:"bindings"`
	// Variables are by container. Nothing else tells them from the same ones written by the user.
	Variables map[string][]string `json:"variables,omitempty"`
}

// RecordOf returns an empty record for a workload that has none that can be read.
func RecordOf(workload metav1.Object, kind string) (record Record) {
	if json.Unmarshal([]byte(workload.GetAnnotations()[RecordAnnotation]), &record) != nil || record.Kind != kind {
		return Record{}
	}
	return record
}

// Binding returns the one with that UID, or nil.
func (r Record) Binding(uid string) *Binding {
	if i := slices.IndexFunc(r.Bindings, func(b Binding) bool { return b.UID == uid }); i >= 0 {
		return &r.Bindings[i]
	}
	return nil
}

// Project edits the workload so that it has just the given bindings, of which earlier ones win a
// name that two want. It returns their faults by UID. After an error, the workload is not to be used.
func Project(workload *unstructured.Unstructured, mapping bindingv1.Mapping, bindings []Binding) (map[string]Fault, error) {
	former := RecordOf(workload, workload.GetKind())
	if len(former.Bindings) > 0 && (len(bindings) == 0 || !reflect.DeepEqual(former.Mapping, mapping)) {
		// An error means that the workload no longer has the places where berth wrote.
		_ = newProjector(former, former.Mapping, nil).run(workload.Object)
		former = Record{}
	}
	p := newProjector(former, mapping, bindings)
	if len(bindings) > 0 {
		if err := p.run(workload.Object); err != nil {
			return nil, err
		}
	}
	note := place{workload.Object, ".metadata.annotations['" + RecordAnnotation + "']"}
	if len(p.next.Bindings) == 0 {
		note.remove()
		if len(workload.GetAnnotations()) == 0 {
			workload.SetAnnotations(nil)
		}
		return p.faults, nil
	}
	for _, b := range p.next.Bindings {
		forgetLeft(workload, []string{b.UID})
	}
	p.next.Kind = workload.GetKind()
	text, err := json.Marshal(p.next)
	note.write(string(text))
	return p.faults, err
}

type projector struct {
	former, next Record
	wanted       []Binding
	faults       faults
	// known are the bindings whose traces in the workload are berth's.
	known []Binding
}

func newProjector(former Record, mapping bindingv1.Mapping, wanted []Binding) *projector {
	return &projector{former, Record{Mapping: mapping, Variables: map[string][]string{}}, wanted, faults{}, slices.Concat(former.Bindings, wanted)}
}

func (p *projector) run(workload map[string]any) error {
	mapping := p.next.Mapping
	volumes, volumesErr := readList(place{workload, mapping.Volumes})
	annotations, annotationsErr := read[map[string]any](place{workload, mapping.Annotations})
	containers, err := containersOf(workload, mapping.Containers)
	err = cmp.Or(err, volumesErr, annotationsErr)
	if err != nil {
		return err
	} else if len(containers) == 0 && len(p.wanted) > 0 {
		return errors.New("there is no container at " + mapping.Containers[len(mapping.Containers)-1].Path)
	}
	mounted := map[string]bool{}
	for _, c := range containers {
		if err := p.bind(c, mounted); err != nil {
			return err
		}
	}
	if annotations == nil {
		annotations = map[string]any{}
	}
	for _, b := range p.known {
		if !mounted[b.UID] {
			volumes.drop(func(volume any) bool { return text(volume, "name") == b.volumeName() })
		}
		for key := range b.annotations() {
			delete(annotations, key)
		}
	}
	for _, b := range p.wanted {
		if !mounted[b.UID] {
			p.faults.add(b, "NoContainer", "it has none of the containers "+strings.Join(b.Containers, ", "))
			continue
		}
		p.next.Bindings = append(p.next.Bindings, b)
		volumes.set(b.volume())
		for key, value := range b.annotations() {
			if value != "" {
				annotations[key] = value
			}
		}
	}
	volumes.save()
	if spot := (place{workload, mapping.Annotations}); len(annotations) > 0 {
		spot.write(annotations)
	} else if len(p.known) > len(p.wanted) {
		spot.remove()
	}
	return nil
}

// bind notes in mounted which bindings the container took.
func (p *projector) bind(c container, mounted map[string]bool) error {
	env, envErr := readList(c.env)
	mounts, err := readList(c.mounts)
	err = cmp.Or(err, envErr)
	if err != nil {
		return err
	}
	ours := p.ownVariables(c, env, mounts)
	taken := map[string]bool{}
	for _, mount := range mounts.items {
		if !slices.ContainsFunc(p.known, func(b Binding) bool { return b.volumeName() == text(mount, "name") }) {
			taken[path.Clean(text(mount, "mountPath"))] = true
		}
	}
	root, rootEntry := defaultRoot, env.find(rootVariable)
	if rootEntry != nil {
		root = text(rootEntry, "value")
	}

	kept, given := map[string]bool{}, map[string]bool{}
	for _, b := range p.wanted {
		switch folder := path.Join(root, b.Folder); {
		case !b.isFor(c):
		case !path.IsAbs(root) || strings.Contains(root, "$("):
			p.faults.add(b, "RootUnknown", fmt.Sprintf("%s in container %s must be a plain, absolute path", rootVariable, c.id))
		case taken[folder]:
			p.faults.add(b, "FolderTaken", fmt.Sprintf("container %s already mounts %s: choose another spec.name", c.id, folder))
		default:
			taken[folder], kept[b.volumeName()], mounted[b.UID] = true, true, true
			mounts.set(entry{"name": b.volumeName(), "mountPath": folder, "readOnly": true})
			if env.find(rootVariable) == nil {
				env.set(entry{"name": rootVariable, "value": root})
				ours[rootVariable] = true
			}
			p.giveVariables(b, c, env, ours, given)
		}
	}
	for _, b := range p.known {
		mounts.drop(func(mount any) bool { return text(mount, "name") == b.volumeName() && !kept[b.volumeName()] })
	}
	// The user may have come to rely on the root for mounts of their own.
	given[rootVariable] = slices.ContainsFunc(mounts.items, func(mount any) bool { return strings.HasPrefix(text(mount, "mountPath"), defaultRoot+"/") })
	env.drop(func(variable any) bool { return ours[text(variable, "name")] && !given[text(variable, "name")] })
	for _, variable := range env.items {
		if name := text(variable, "name"); ours[name] {
			p.next.Variables[c.id] = append(p.next.Variables[c.id], name)
		}
	}
	slices.Sort(p.next.Variables[c.id])
	env.save()
	mounts.save()
	return nil
}

// ownVariables has those that berth added and nobody has changed. Where a binding is mounted
// and not on record, as the reference runtime leaves it, its variables are taken over.
func (p *projector) ownVariables(c container, env, mounts *list) map[string]bool {
	ours := map[string]bool{}
	for _, variable := range env.items {
		name := text(variable, "name")
		isRecorded := slices.Contains(p.former.Variables[c.id], name)
		ours[name] = isRecorded && name == rootVariable && text(variable, "value") == defaultRoot || slices.ContainsFunc(p.known, func(b Binding) bool {
			return b.makes(variable) && (isRecorded || p.former.Binding(b.UID) == nil && mounts.find(b.volumeName()) != nil)
		})
	}
	return ours
}

func (p *projector) giveVariables(b Binding, c container, env *list, ours, given map[string]bool) {
	for _, mapping := range b.Env {
		wanted, found := b.variable(mapping), env.find(mapping.Name)
		switch {
		case found != nil && covers(found, wanted):
			given[mapping.Name] = true
		case found == nil || (ours[mapping.Name] && !given[mapping.Name] && mapping.Name != rootVariable):
			env.set(wanted)
			ours[mapping.Name], given[mapping.Name] = true, true
		default:
			p.faults.add(b, "VariableTaken", fmt.Sprintf("container %s already sets %s, which is left as it is: remove it there, or choose another name", c.id, mapping.Name))
		}
	}
}
