package workplan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// The annotations of a set's works.
const (
	// SetAnnotation repeats upstream's label, which has no room for long names.
	SetAnnotation    = "berth.dev/work-set"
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

// SetOf returns the set that made a work. Its name is empty if none did.
func SetOf(work metav1.Object) types.NamespacedName {
	value := cmp.Or(work.GetAnnotations()[SetAnnotation], work.GetLabels()[workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey])
	namespace, name, _ := strings.Cut(value, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// PlacementOf is empty for a work that an older release of Open Cluster Management has made.
func PlacementOf(work *workv1.ManifestWork) string {
	return work.Labels[workv1alpha1.ManifestWorkReplicaSetPlacementNameLabelKey]
}

// workName is the same at each try, so that a cluster never gets two.
func workName(set metav1.Object) string {
	prefix := strings.TrimRight(fmt.Sprintf("%.54s", set.GetName()), ".-")
	return fmt.Sprintf("%s-%.4x", prefix, sha256.Sum256([]byte(set.GetNamespace()+"."+set.GetName())))
}

func hasStamp(work *workv1.ManifestWork, stamped *worktemplate.Stamp) bool {
	return work != nil && stamped != nil && work.Annotations[digestAnnotation] == stamped.Digest()
}

func isEdited(work *workv1.ManifestWork) bool {
	return work.Annotations[generationAnnotation] != strconv.FormatInt(work.Generation, 10)
}

func groupOf(work *workv1.ManifestWork) (index int, name string) {
	text, name, _ := strings.Cut(work.Annotations[groupAnnotation], "/")
	index, _ = strconv.Atoi(text)
	return index, name
}

// deliver creates the cluster's work, or gives it the stamped template.
func (p *planner) deliver(t *Target, stamped *worktemplate.Stamp) {
	spec, err := stamped.Spec()
	if err != nil {
		p.Mistake = cmp.Or(p.Mistake, fmt.Errorf("the template for %s: %w", t.Name, err))
		return
	}
	work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: t.Name, Name: workName(p.Set)}}
	if t.Work != nil {
		work = t.Work.DeepCopy()
	} else if protocol.HasOwnAgent(p.Clusters[t.Name]) {
		// This spares the agent a write.
		work.Finalizers = []string{workv1.ManifestWorkFinalizer}
	}
	p.mark(work, t.Placement)
	p.setPhase(work, "")
	if isReady(t.Work) {
		work.Annotations[wasReadyAnnotation] = "true"
	}
	// A wrong guess at the generation looks like an edit, and the next pass mends it.
	generation := work.Generation
	if !hasStamp(work, stamped) {
		generation++
		work.Annotations[digestAnnotation] = stamped.Digest()
		work.Annotations[StartAnnotation] = p.Now.UTC().Format(time.RFC3339Nano)
	}
	work.Annotations[generationAnnotation] = strconv.FormatInt(generation, 10)
	work.Annotations[groupAnnotation] = fmt.Sprint(t.Group, "/", t.GroupName)
	work.Spec = spec
	t.isWritten = true
	p.Writes = append(p.Writes, Write{Old: t.Work, New: work, Delivers: true})
}

// mark sets what never waits for a cluster's turn.
func (p *planner) mark(work *workv1.ManifestWork, placement string) {
	owner := p.Set.Namespace + "." + p.Set.Name
	objectmeta.MergeLabels(work, map[string]string{workv1alpha1.ManifestWorkReplicaSetPlacementNameLabelKey: placement})
	if len(validation.IsValidLabelValue(owner)) == 0 {
		work.Labels[workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey] = owner
	}
	work.Annotations = objectmeta.Merged(work.Annotations, map[string]string{SetAnnotation: owner})
	delete(work.Annotations, api.DeleteDataAnnotation)
	if protocol.DeletesData(p.Set) {
		work.Annotations[api.DeleteDataAnnotation] = "true"
	}
	if protocol.StopsFirst(p.Set) {
		work.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	} else if p.orderMistake == nil {
		delete(work.Annotations, api.MoveOrderAnnotation)
	}
}

func (p *planner) setPhase(work *workv1.ManifestWork, phase protocol.Phase) {
	if old, _ := protocol.PhaseOf(work); old == phase {
		return
	}
	work.Annotations[api.RemovalAnnotation] = string(phase)
	if phase == "" {
		delete(work.Annotations, api.RemovalAnnotation)
	}
	work.Annotations[api.RemovalSinceAnnotation] = p.Now.UTC().Format(time.RFC3339Nano)
}

// marked returns a copy with the set's marks. It shares all but its labels and annotations with the work.
func (p *planner) marked(work *workv1.ManifestWork, placement string) *workv1.ManifestWork {
	marked := *work
	p.mark(&marked, placement)
	return &marked
}

// remark writes the work only if its marks have to change.
func (p *planner) remark(work *workv1.ManifestWork, placement string, phase protocol.Phase) {
	marked := p.marked(work, placement)
	p.setPhase(marked, phase)
	if !maps.Equal(marked.Labels, work.Labels) || !maps.Equal(marked.Annotations, work.Annotations) {
		p.Writes = append(p.Writes, Write{Old: work, New: marked.DeepCopy()})
	}
}

// withdraw deletes a work, which first gets the set's last word on its data and its orphans.
func (p *planner) withdraw(work *workv1.ManifestWork) {
	if work.DeletionTimestamp != nil {
		phase, _ := protocol.PhaseOf(work)
		p.remark(work, PlacementOf(work), phase)
		return
	}
	marked := p.marked(work, PlacementOf(work)).DeepCopy()
	marked.Spec.DeleteOption = cmp.Or(p.orphaningFor(work.Namespace), marked.Spec.DeleteOption)
	p.Writes = append(p.Writes, Write{Old: work, New: marked, Deletes: true})
}

// orphaningFor returns the template's orphaning rules, if it has any. They may still have been waiting for the cluster's turn.
func (p *planner) orphaningFor(cluster string) *workv1.DeleteOption {
	option := p.Set.Spec.ManifestWorkTemplate.DeleteOption
	if option == nil || option.PropagationPolicy == workv1.DeletePropagationPolicyTypeForeground {
		return nil
	}
	template, _ := worktemplate.Parse(&p.Set.Spec.ManifestWorkTemplate, protocol.DeletesData(p.Set))
	if stamped, _ := p.stampFor(template, cluster); stamped != nil {
		spec, _ := stamped.Spec()
		option = cmp.Or(spec.DeleteOption, option)
	}
	return option.DeepCopy()
}

// stampFor returns nil if there is no such template or cluster, and with an error if the cluster lacks a label.
func (p *planner) stampFor(template *worktemplate.Template, cluster string) (*worktemplate.Stamp, error) {
	if template == nil || p.Clusters[cluster] == nil {
		return nil, nil
	}
	stamped, err := template.For(p.Clusters[cluster])
	if err != nil {
		return nil, err
	}
	return &stamped, nil
}

// Progress is how far a work is with the template that it has.
type Progress struct {
	State rollout.State
	// Since is by the member's clock.
	Since      time.Time
	Impediment string
}

// ProgressOf reads the work's status.
func ProgressOf(work *workv1.ManifestWork) Progress {
	since, _ := time.Parse(time.RFC3339Nano, work.Annotations[StartAnnotation])
	conditions := status.ConditionsOf(work, &work.Status.Conditions)
	applied, progressing := conditions.Current(workv1.WorkApplied), conditions.Current(workv1.WorkProgressing)
	switch {
	case applied == nil:
		return Progress{rollout.UnderWay, since, "its agent has not reported"}
	case progressing == nil && applied.Status != metav1.ConditionTrue:
		return Progress{rollout.UnderWay, since, applied.Message}
	case progressing == nil:
		return Progress{rollout.UnderWay, since, "its agent reports no condition Progressing; give it a condition rule"}
	}
	// The API drops fractions of a second, and a soak must not come out short.
	if changed := progressing.LastTransitionTime.Add(time.Second); changed.After(since) {
		since = changed
	}
	switch degraded := conditions.Current(workv1.WorkDegraded); {
	case progressing.Status == metav1.ConditionFalse && applied.Status == metav1.ConditionTrue:
		return Progress{rollout.Ready, since, ""}
	case degraded != nil && degraded.Status == metav1.ConditionTrue:
		return Progress{rollout.Failed, since, degraded.Message}
	}
	return Progress{rollout.UnderWay, since, progressing.Message}
}

func isReady(work *workv1.ManifestWork) bool {
	return work != nil && work.DeletionTimestamp == nil && ProgressOf(work).State == rollout.Ready
}

// follow sets the cluster's state from its work.
func (p *planner) follow(cluster *rollout.Cluster, work *workv1.ManifestWork) {
	progress := ProgressOf(work)
	cluster.State, cluster.Impediment = progress.State, progress.Impediment
	cluster.Since = cmp.Or(p.Since[cluster.Name], progress.Since)
}
