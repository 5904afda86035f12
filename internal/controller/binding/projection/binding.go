package projection

import (
	"cmp"
	"slices"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// Binding is what one ServiceBinding puts into a workload.
type Binding struct {
	UID        string                 `json:"uid"`
	Folder     string                 `json:"folder"`
	Secret     string                 `json:"secret"`
	Type       string                 `json:"type,omitempty"`
	Provider   string                 `json:"provider,omitempty"`
	Containers []string               `json:"containers,omitempty"`
	Env        []bindingv1.EnvMapping `json:"env,omitempty"`
	// Digest, if set, goes into the pods' annotations, so that a new one rolls them out.
	Digest string `json:"digest,omitempty"`
}

var overridable = []string{"type", "provider"}

// Override returns what replaces an entry of the Secret, if anything.
func (b Binding) Override(key string) string {
	return map[string]string{"type": b.Type, "provider": b.Provider}[key]
}

func (b Binding) volumeName() string { return "servicebinding-" + b.UID }

func (b Binding) annotation(what string) string {
	return "projector.servicebinding.io/" + what + "-" + b.UID
}

// annotations has an empty value for each that is not wanted.
func (b Binding) annotations() map[string]string {
	return map[string]string{
		b.annotation("secret"): b.Secret, b.annotation("type"): b.Type, b.annotation("provider"): b.Provider,
		"berth.dev/secret-digest-" + b.UID: b.Digest,
	}
}

// overrideField reads an override from the pod's annotations, so that no Secret has to be copied.
func (b Binding) overrideField(key string) entry {
	return entry{"fieldPath": "metadata.annotations['" + b.annotation(key) + "']"}
}

func (b Binding) volume() entry {
	sources := []any{entry{"secret": entry{"name": b.Secret}}}
	for _, key := range overridable {
		if b.Override(key) != "" {
			sources = append(sources, entry{"downwardAPI": entry{"items": []any{entry{"path": key, "fieldRef": b.overrideField(key)}}}})
		}
	}
	return entry{"name": b.volumeName(), "projected": entry{"sources": sources}}
}

func (b Binding) variable(env bindingv1.EnvMapping) entry {
	source := entry{"secretKeyRef": entry{"name": b.Secret, "key": env.Key}}
	if b.Override(env.Key) != "" {
		source = entry{"fieldRef": b.overrideField(env.Key)}
	}
	return entry{"name": env.Name, "valueFrom": source}
}

// makes reports whether the variable is one that this binding would give.
func (b Binding) makes(variable any) bool {
	return slices.ContainsFunc(b.Env, func(env bindingv1.EnvMapping) bool { return covers(variable, b.variable(env)) })
}

func (b Binding) isFor(c container) bool {
	return len(b.Containers) == 0 || !c.isNamed || slices.Contains(b.Containers, c.id)
}

// Fault is why a binding is not in a workload, or not all of it.
type Fault struct{ Reason, Message string }

type faults map[string]Fault

func (f faults) add(b Binding, reason, message string) {
	f[b.UID] = cmp.Or(f[b.UID], Fault{reason, message})
}
