package projection

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	rootVariable = "SERVICE_BINDING_ROOT"
	defaultRoot  = "/bindings"
)

// containerEditor edits the mounts and variables of one container.
type containerEditor struct {
	id          string
	env, mounts *list
	problems    Problems
	// root is the directory in which each binding gets a folder.
	root string

	// usedPaths holds the paths at which something is mounted, and is to stay.
	usedPaths sets.Set[string]
	// desiredVolumes names the volumes that bindings have mounted in this edit.
	desiredVolumes sets.Set[string]
	// ownedVariables names those that berth may change or remove, and desiredVariables those that are to stay.
	ownedVariables, desiredVariables sets.Set[string]
}

func (p *projector) editContainer(c container) error {
	e, err := p.newContainerEditor(c)
	if err != nil {
		return err
	}
	for _, b := range p.desired {
		if b.selects(c) && e.mount(b) {
			p.mounted.Insert(b.UID)
			e.setVariables(b)
		}
	}
	for _, b := range p.managed {
		if !e.desiredVolumes.Has(b.volumeName()) {
			e.mounts.removeNamed(b.volumeName())
		}
	}
	e.pruneVariables()
	for _, variable := range e.env.items {
		if name := nameOf(variable); e.ownedVariables.Has(name) {
			p.next.Variables[c.id] = append(p.next.Variables[c.id], name)
		}
	}
	slices.Sort(p.next.Variables[c.id])
	e.env.save()
	e.mounts.save()
	return nil
}

func (p *projector) newContainerEditor(c container) (*containerEditor, error) {
	mounts, err := readList(c.mounts)
	if err != nil {
		return nil, err
	}
	env, err := readList(c.env)
	if err != nil {
		return nil, err
	}
	e := &containerEditor{
		id:               c.id,
		env:              env,
		mounts:           mounts,
		problems:         p.problems,
		root:             defaultRoot,
		usedPaths:        sets.New[string](),
		desiredVolumes:   sets.New[string](),
		ownedVariables:   sets.New[string](),
		desiredVariables: sets.New[string](),
	}
	if variable := env.find(rootVariable); variable != nil {
		e.root = stringAt(variable, "value")
	}
	for _, mount := range mounts.items {
		if !p.managesVolume(nameOf(mount)) {
			e.usedPaths.Insert(path.Clean(stringAt(mount, "mountPath")))
		}
	}
	for _, variable := range env.items {
		// Of several variables with one name, the last counts.
		if p.ownsVariable(c, mounts, variable) {
			e.ownedVariables.Insert(nameOf(variable))
		} else {
			e.ownedVariables.Delete(nameOf(variable))
		}
	}
	return e, nil
}

// ownsVariable reports whether berth added a variable, and nobody has changed it since.
// If a binding is mounted but not in the record, as the reference runtime leaves it, berth adopts its variables.
func (p *projector) ownsVariable(c container, mounts *list, variable any) bool {
	name := nameOf(variable)
	isRecorded := slices.Contains(p.previous.Variables[c.id], name)
	if isRecorded && name == rootVariable && stringAt(variable, "value") == defaultRoot {
		return true
	}
	return slices.ContainsFunc(p.managed, func(b Binding) bool {
		if !b.produces(variable) {
			return false
		}
		isAdopted := p.previous.Binding(b.UID) == nil && mounts.find(b.volumeName()) != nil
		return isRecorded || isAdopted
	})
}

// mount mounts a binding's volume, and reports whether it could.
func (e *containerEditor) mount(b Binding) bool {
	if !path.IsAbs(e.root) || strings.Contains(e.root, "$(") {
		e.problems.add(b, "RootUnknown", "%s in container %s must be a plain, absolute path", rootVariable, e.id)
		return false
	}
	folder := path.Join(e.root, b.Folder)
	if e.usedPaths.Has(folder) {
		e.problems.add(b, "FolderTaken", "container %s already mounts %s: choose another spec.name", e.id, folder)
		return false
	}
	e.usedPaths.Insert(folder)
	e.desiredVolumes.Insert(b.volumeName())
	e.mounts.set(entry{"name": b.volumeName(), "mountPath": folder, "readOnly": true})
	return true
}

func (e *containerEditor) setVariables(b Binding) {
	if e.env.find(rootVariable) == nil {
		e.env.set(entry{"name": rootVariable, "value": e.root})
		e.ownedVariables.Insert(rootVariable)
	}
	for _, mapping := range b.Env {
		name := mapping.Name
		desired := b.variable(mapping)
		existing := e.env.find(name)
		mayReplace := e.ownedVariables.Has(name) && !e.desiredVariables.Has(name) && name != rootVariable
		switch {
		case existing != nil && covers(existing, desired):
			e.desiredVariables.Insert(name)
		case existing == nil || mayReplace:
			e.env.set(desired)
			e.ownedVariables.Insert(name)
			e.desiredVariables.Insert(name)
		default:
			const format = "container %s already sets %s, which is left as it is: remove it there, or choose another name"
			e.problems.add(b, "VariableTaken", format, e.id, name)
		}
	}
}

// pruneVariables removes those that berth owns, and that nothing needs any more.
func (e *containerEditor) pruneVariables() {
	// The root variable stays while anything is mounted there, since the user may rely on it for mounts of their own.
	isRootUsed := slices.ContainsFunc(e.mounts.items, func(mount any) bool {
		return strings.HasPrefix(stringAt(mount, "mountPath"), defaultRoot+"/")
	})
	if isRootUsed {
		e.desiredVariables.Insert(rootVariable)
	} else {
		e.desiredVariables.Delete(rootVariable)
	}
	for name := range e.ownedVariables.Difference(e.desiredVariables) {
		e.env.removeNamed(name)
	}
}
