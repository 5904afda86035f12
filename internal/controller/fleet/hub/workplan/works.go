package workplan

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/status"
)

// The annotations of a set's works.
const (
	// digestAnnotation identifies the rendered template that the work has.
	digestAnnotation = "berth.dev/template-digest"
	// generationAnnotation differs from the work's generation once someone else has edited it.
	generationAnnotation = "berth.dev/template-generation"
	// StartAnnotation has when the work got its template.
	StartAnnotation = "berth.dev/rollout-start"
	// groupAnnotation has INDEX/NAME of the decision group, which a deselected cluster no longer has.
	groupAnnotation = "berth.dev/decision-group"
	// wasReadyAnnotation tells a copy that is being updated from one that has yet to come up.
	wasReadyAnnotation = "berth.dev/was-ready"
)

// PlacementOf names the Placement that chose a work's cluster. It is empty if an older release of Open Cluster Management made the work.
func PlacementOf(work *workv1.ManifestWork) string {
	return work.Labels[workv1alpha1.ManifestWorkReplicaSetPlacementNameLabelKey]
}

// workName depends only on the set, so that a repeated create never gives a cluster two works.
func workName(set metav1.Object) string {
	prefix := strings.TrimRight(fmt.Sprintf("%.54s", set.GetName()), ".-")
	return prefix + "-" + digest.Short(set.GetNamespace()+"."+set.GetName(), 4)
}

// hasTemplate is false if either is nil.
func hasTemplate(work *workv1.ManifestWork, rendered *worktemplate.Rendered) bool {
	return work != nil && rendered != nil && work.Annotations[digestAnnotation] == rendered.Digest()
}

// isEdited reports whether someone else has changed the work's spec.
func isEdited(work *workv1.ManifestWork) bool {
	return work.Annotations[generationAnnotation] != strconv.FormatInt(work.Generation, 10)
}

func groupOf(work *workv1.ManifestWork) (index int, name string) {
	text, name, _ := strings.Cut(work.Annotations[groupAnnotation], "/")
	index, _ = strconv.Atoi(text)
	return index, name
}

// Progress is how far a work is with the template that it has.
type Progress struct {
	State rollout.State
	// Since is by the member's clock.
	Since time.Time
	// Message says why the work is not ready.
	Message string
}

// ProgressOf reads the work's status.
func ProgressOf(work *workv1.ManifestWork) Progress {
	started, _ := time.Parse(time.RFC3339Nano, work.Annotations[StartAnnotation])
	progress := Progress{State: rollout.Progressing, Since: started}
	conditions := status.ConditionsOf(work, &work.Status.Conditions)
	applied := conditions.Current(workv1.WorkApplied)
	progressing := conditions.Current(workv1.WorkProgressing)
	degraded := conditions.Current(workv1.WorkDegraded)
	if applied != nil && progressing != nil {
		// The API drops fractions of a second, and minSuccessTime must not come out short.
		progress.Since = later(started, progressing.LastTransitionTime.Add(time.Second))
	}
	switch {
	case applied == nil:
		progress.Message = "its agent has not reported"
	case progressing == nil && applied.Status != metav1.ConditionTrue:
		progress.Message = applied.Message
	case progressing == nil:
		progress.Message = "its agent reports no condition Progressing; give it a condition rule"
	case progressing.Status == metav1.ConditionFalse && applied.Status == metav1.ConditionTrue:
		progress.State = rollout.Ready
	case degraded != nil && degraded.Status == metav1.ConditionTrue:
		progress.State = rollout.Failed
		progress.Message = degraded.Message
	default:
		progress.Message = progressing.Message
	}
	return progress
}

// isReady is false for nil.
func isReady(work *workv1.ManifestWork) bool {
	return work != nil && work.DeletionTimestamp == nil && ProgressOf(work).State == rollout.Ready
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
