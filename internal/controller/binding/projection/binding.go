package projection

import (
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

// overridableKeys are the entries of a Secret that a ServiceBinding can replace.
var overridableKeys = []string{"type", "provider"}

// Override returns what replaces an entry of the Secret, if anything.
func (b Binding) Override(key string) string {
	switch key {
	case "type":
		return b.Type
	case "provider":
		return b.Provider
	}
	return ""
}

func (b Binding) volumeName() string { return "servicebinding-" + b.UID }

func (b Binding) annotation(what string) string {
	return "projector.servicebinding.io/" + what + "-" + b.UID
}

// annotations returns every pod annotation that a binding can have. One that this binding does not need is empty.
func (b Binding) annotations() map[string]string {
	return map[string]string{
		b.annotation("secret"):             b.Secret,
		b.annotation("type"):               b.Type,
		b.annotation("provider"):           b.Provider,
		"berth.dev/secret-digest-" + b.UID: b.Digest,
	}
}

// overrideField reads an override from the pod's annotations, so that no Secret has to be copied.
func (b Binding) overrideField(key string) entry {
	return entry{"fieldPath": "metadata.annotations['" + b.annotation(key) + "']"}
}

func (b Binding) volume() entry {
	sources := []any{entry{"secret": entry{"name": b.Secret}}}
	for _, key := range overridableKeys {
		if b.Override(key) != "" {
			file := entry{"path": key, "fieldRef": b.overrideField(key)}
			sources = append(sources, entry{"downwardAPI": entry{"items": []any{file}}})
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

// produces reports whether the variable is one that this binding would set.
func (b Binding) produces(variable any) bool {
	return slices.ContainsFunc(b.Env, func(env bindingv1.EnvMapping) bool { return covers(variable, b.variable(env)) })
}

// selects reports whether the binding is for a container. One that has no name cannot be left out.
func (b Binding) selects(c container) bool {
	return len(b.Containers) == 0 || !c.isNamed || slices.Contains(b.Containers, c.id)
}
