// Package workstatus works out the status of a ManifestWork from how each of its manifests stands. It does no I/O.
package workstatus

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/humanize"
)

// Severity says how much it counts against a rollout that a manifest is not applied.
type Severity int

// The severities, from the least to the most severe.
const (
	// SeverityNone is for a manifest that is applied, or only waits.
	SeverityNone Severity = iota
	// SeverityTransient makes the work Degraded once it has lasted.
	SeverityTransient
	// SeverityPermanent makes the work Degraded at once.
	SeverityPermanent
)

// Result is how one manifest stands.
type Result struct {
	Manifest *workload.Manifest
	// Err says why the manifest is not applied.
	Err      error
	Severity Severity

	// ResourceVersion is empty if the object does not exist.
	ResourceVersion string
	// Unread is set if it is not known whether it exists.
	Unread bool
	// Cleared is set for an object that has done what its manifest asks, and has since been deleted.
	Cleared bool
	// HasConflict is set if the object cannot be ready until another has gone.
	HasConflict bool
	// FinishedSpec is the digest of the spec with which a Job or Pod has finished.
	FinishedSpec string
	// Conditions come from the object's readiness, and from the work's rules.
	Conditions []metav1.Condition
	Feedback   []workv1.FeedbackValue
}

// Observe fills in what the object says, which is nil if there is none. isCurrent is true if it has the present manifest.
func (r *Result) Observe(ctx context.Context, previous *workv1.ManifestWorkStatus, live *unstructured.Unstructured, isCurrent bool) {
	if live != nil {
		feedback, feedbackSynced := health.Feedback(live, r.Manifest.Config.FeedbackRules)
		r.ResourceVersion = live.GetResourceVersion()
		r.HasConflict = health.HasConflict(live)
		r.Feedback = feedback
		r.Conditions = append(health.Conditions(ctx, live, r.Manifest.Config.ConditionRules), feedbackSynced)
	}
	r.FinishedSpec = r.specToRecord(previous, live, isCurrent)
	if !isCurrent && SpecDigest(r.Manifest) != "" {
		// How an earlier spec has ended says nothing about this one.
		r.Conditions = nil
	}
}

// IsReady reports whether nothing says that the object is still progressing, or has failed.
func (r *Result) IsReady() bool {
	progressing := meta.FindStatusCondition(r.Conditions, workv1.WorkProgressing)
	isProgressing := progressing != nil && progressing.Status != metav1.ConditionFalse
	return !isProgressing && !meta.IsStatusConditionTrue(r.Conditions, workv1.WorkDegraded)
}

// Title names the manifest in a message.
func (r *Result) Title() string {
	ref := r.Manifest.Ref
	if ref.Name == "" {
		return fmt.Sprint("manifest ", r.Manifest.Ordinal)
	}
	return r.Manifest.Object.GetKind() + " " + humanize.Name(ref.Namespace, ref.Name)
}
