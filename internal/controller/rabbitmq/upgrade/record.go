// Package upgrade decides when a broker's pods may change, and to which version of RabbitMQ. It does no I/O.
package upgrade

import "slices"

// RecordAnnotation on the StatefulSet has its Record.
const RecordAnnotation = "berth.dev/pods"

// Record says what a StatefulSet's pods were made from. By it, any build of berth tells an edit by the cluster's owner
// from a change in what berth makes of the same spec. Other builds read it, so its JSON must stay as it is.
type Record struct {
	Generation int64 `json:"generation"`
	// Spec is a digest of the fields that shape the pods. Builds may differ in it, so it counts only beside a new generation.
	Spec string `json:"spec"`
	// Options are the owner's choices that shape the pods from outside the spec.
	Options []string `json:"options,omitempty"`
	// Request is the value with which the owner last asked for an update. Any new one asks again.
	Request string `json:"request,omitempty"`
	// Pods is a digest of the template and the configuration.
	Pods  string `json:"pods"`
	Image string `json:"image,omitempty"`
	// Version is that of RabbitMQ in the image, once it is known.
	Version string `json:"version,omitempty"`
}

// Holds reports whether the pods have to stay as they are, because nobody has asked for the next ones.
func (r Record) Holds(next Record) bool {
	edited := (r.Generation != next.Generation && r.Spec != next.Spec) || !slices.Equal(r.Options, next.Options)
	requested := next.Request != "" && (next.Request != r.Request || next.Request == next.Pods)
	return r.Pods != next.Pods && !edited && !requested
}
