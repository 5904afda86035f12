package workload

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/digest"
)

// Owner is the value of the annotation by which a work owns an object. It is sent in the same write as the manifest, and the agent
// deletes no object that lacks it. It takes the place of an owner reference, which would let the garbage collector delete data.
type Owner struct {
	Work string `json:"work"`
	// Manager is the field manager under which the work writes the object.
	Manager string `json:"manager"`
	// Digest is that of the manifest which was last applied.
	Digest string `json:"digest"`
	// Orphan and Executor repeat the work's options, for a removal after the work has vanished from the hub.
	Orphan   bool   `json:"orphan,omitempty"`
	Executor string `json:"executor,omitempty"`
}

// String returns the annotation's value.
func (o Owner) String() string {
	// Strings and a bool always encode.
	content, _ := json.Marshal(o)
	return string(content)
}

// Digest returns the short hash that is stored in names, annotations and conditions.
func Digest(content []byte) string { return digest.Short(content, 8) }

// HubHash tells one hub's works from another's in all that the agent stores on the member.
type HubHash string

// RecordName returns the name of the work's AppliedManifestWork. It is the one that Open Cluster Management's agent uses, if that fits.
func (h HubHash) RecordName(work string) string {
	name := string(h) + "-" + work
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return strings.TrimRight(name[:200], ".-") + "-" + Digest([]byte(name))
	}
	return name
}

// HasRecord reports whether the AppliedManifestWork is that of one of this hub's works.
func (h HubHash) HasRecord(record *workv1.AppliedManifestWork) bool {
	return record.Name == h.RecordName(record.Spec.ManifestWorkName)
}

// OwnerKey returns the key of the work's owner annotation.
func (h HubHash) OwnerKey(work string) string {
	return api.WorkAnnotationPrefix + Digest([]byte(h.RecordName(work)))
}

// NewOwner returns the owner annotation that goes with a manifest.
func (h HubHash) NewOwner(work *workv1.ManifestWork, manifest *Manifest) (Owner, error) {
	content, err := manifest.Object.MarshalJSON()
	if err != nil {
		return Owner{}, err
	}
	return Owner{
		Work:     work.Name,
		Manager:  workv1.DefaultFieldManager + "-" + Digest([]byte(h.OwnerKey(work.Name))),
		Digest:   Digest(content),
		Orphan:   IsOrphaned(work, manifest.ID()),
		Executor: Executor(work),
	}, nil
}

// Owners returns the work's owner annotation on an object, or nil, and those of other works by their keys. The object may be nil.
func (h HubHash) Owners(object *unstructured.Unstructured, work string) (own *Owner, others map[string]Owner) {
	if object == nil {
		return nil, nil
	}
	ownKey := h.OwnerKey(work)
	others = map[string]Owner{}
	for key, value := range object.GetAnnotations() {
		var owner Owner
		if !strings.HasPrefix(key, api.WorkAnnotationPrefix) || json.Unmarshal([]byte(value), &owner) != nil {
			continue
		}
		if key == ownKey {
			own = &owner
		} else {
			others[key] = owner
		}
	}
	return own, others
}

// WorksAmong names the owners that are this hub's works. Those of a hub that the cluster has left protect nothing.
func (h HubHash) WorksAmong(owners map[string]Owner) []string {
	var works []string
	for key, owner := range owners {
		if key == h.OwnerKey(owner.Work) {
			works = append(works, owner.Work)
		}
	}
	return works
}

// SetAnnotation sets an annotation in memory.
func SetAnnotation(object *unstructured.Unstructured, key, value string) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}

// RemoveAnnotation removes an annotation in memory.
func RemoveAnnotation(object *unstructured.Unstructured, key string) {
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
}
