// Package statefulset has what the StatefulSets of MySQL and RabbitMQ share: the names of their pods, and the decision
// whether a new pod template may replace the stored one. It does no I/O.
package statefulset

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
)

// RecordAnnotation on a StatefulSet has its Record.
const RecordAnnotation = "berth.dev/pods"

// Record says what a StatefulSet's pods were made from. By it, any build of berth tells an edit by the cluster's owner
// from a change in what berth makes of the same spec. Other builds read it, so its JSON must stay as it is.
type Record struct {
	// Generation is that of the cluster.
	Generation int64 `json:"generation"`
	// Spec is a digest of the fields that shape the pods. Builds may differ in it, so it counts only beside a new generation.
	Spec string `json:"spec"`
	// Options are the owner's choices that shape the pods from outside the spec. They change with no new generation,
	// so every build must write them alike.
	Options []string `json:"options,omitempty"`
	// Request is the value with which the owner last asked for an update. Any new one asks again.
	Request string `json:"request,omitempty"`
	// Pods is a digest of the template and the configuration.
	Pods string `json:"pods"`
	// Image is that of the server, and Version the server's version once it is known. Only RabbitMQ records them.
	Image   string `json:"image,omitempty"`
	Version string `json:"version,omitempty"`
}

// ReadRecord returns false if the StatefulSet has no record that can be read.
func ReadRecord(set *appsv1.StatefulSet) (Record, bool) {
	var record Record
	if err := json.Unmarshal([]byte(set.Annotations[RecordAnnotation]), &record); err != nil {
		return Record{}, false
	}
	return record, true
}

// SetRecord puts the record in the StatefulSet's annotations, so that it is stored in one write with the template.
func SetRecord(set *appsv1.StatefulSet, record Record) {
	// This type always encodes.
	encoded, _ := json.Marshal(record)
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, RecordAnnotation, string(encoded))
}

// Holds reports whether the pods have to stay as they are, because nobody has asked for the next ones.
func (r Record) Holds(next Record) bool {
	edited := (r.Generation != next.Generation && r.Spec != next.Spec) || !slices.Equal(r.Options, next.Options)
	requested := next.Request != "" && (next.Request != r.Request || next.Request == next.Pods)
	return r.Pods != next.Pods && !edited && !requested
}

// WithPodsOf returns the record to store while the pods of last are held. It has this build's digest of the spec,
// because beside another build's, any later edit would seem to shape the pods.
func (r Record) WithPodsOf(last Record) Record {
	r.Pods = last.Pods
	r.Image = last.Image
	return r
}

// AsksForUpdate reports whether an edit of a cluster asks for an update that is pending by the conditions before it.
func AsksForUpdate(before, after metav1.Object, conditions status.Conditions) bool {
	request := after.GetAnnotations()[api.UpdateAnnotation]
	isNew := request != "" && request != before.GetAnnotations()[api.UpdateAnnotation]
	return isNew && conditions.Current(api.ConditionUpdatePending) != nil
}
