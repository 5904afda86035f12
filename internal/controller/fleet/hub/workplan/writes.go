package workplan

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// deliver creates the target's work with the rendered template, or updates the work to that.
func (p *planner) deliver(t *Target, rendered *worktemplate.Rendered) {
	spec, err := rendered.Spec()
	if err != nil {
		p.noteSpecError(fmt.Errorf("the template for %s: %w", t.Name, err))
		return
	}
	work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: t.Name, Name: workName(p.snapshot.Set)}}
	if t.Work != nil {
		work = t.Work.DeepCopy()
	} else if protocol.HasOwnAgent(p.snapshot.Clusters[t.Name]) {
		// This saves the agent a write.
		work.Finalizers = []string{workv1.ManifestWorkFinalizer}
	}
	p.setMetadata(work, t.Placement)
	p.setPhase(work, "")
	if isReady(t.Work) {
		work.Annotations[wasReadyAnnotation] = "true"
	}
	// This predicts the generation that the write will give. A wrong one looks like an edit, and the next pass corrects it.
	generation := work.Generation
	if !hasTemplate(work, rendered) {
		generation++
		work.Annotations[digestAnnotation] = rendered.Digest()
		work.Annotations[StartAnnotation] = p.timestamp()
	}
	work.Annotations[generationAnnotation] = strconv.FormatInt(generation, 10)
	work.Annotations[groupAnnotation] = fmt.Sprint(t.Group, "/", t.GroupName)
	work.Spec = spec
	t.getsDelivery = true
	p.plan.Writes = append(p.plan.Writes, Write{Old: t.Work, New: work, Delivers: true})
}

// updateMetadata writes the work only if its labels or annotations have to change.
func (p *planner) updateMetadata(work *workv1.ManifestWork, placement string, phase protocol.Phase) {
	// A shallow copy is enough to compare, and most works need no write.
	updated := *work
	p.setMetadata(&updated, placement)
	p.setPhase(&updated, phase)
	if !maps.Equal(updated.Labels, work.Labels) || !maps.Equal(updated.Annotations, work.Annotations) {
		p.plan.Writes = append(p.plan.Writes, Write{Old: work, New: updated.DeepCopy()})
	}
}

// deleteWork deletes a work. The work first gets the set's current settings for data and orphans, since the agent deletes by those.
func (p *planner) deleteWork(work *workv1.ManifestWork) {
	if work.DeletionTimestamp != nil {
		phase, _ := protocol.PhaseOf(work)
		p.updateMetadata(work, PlacementOf(work), phase)
		return
	}
	updated := work.DeepCopy()
	p.setMetadata(updated, PlacementOf(work))
	if option := p.deleteOptionFor(work.Namespace); option != nil {
		updated.Spec.DeleteOption = option
	}
	p.plan.Writes = append(p.plan.Writes, Write{Old: work, New: updated, Deletes: true})
}

// deleteOptionFor returns the template's orphaning rules, which the cluster may not have got yet. It is nil if there are none.
func (p *planner) deleteOptionFor(cluster string) *workv1.DeleteOption {
	spec := &p.snapshot.Set.Spec.ManifestWorkTemplate
	option := spec.DeleteOption
	if option == nil || option.PropagationPolicy == workv1.DeletePropagationPolicyTypeForeground {
		return nil
	}
	// The planner has not parsed the template of a set that is being deleted. If it cannot be rendered, the rules count as written.
	template, _ := worktemplate.Parse(spec, p.snapshot.Secrets, p.deletesData())
	if rendered, _ := p.render(template, cluster); rendered != nil {
		renderedSpec, _ := rendered.Spec()
		option = cmp.Or(renderedSpec.DeleteOption, option)
	}
	return option.DeepCopy()
}

// setMetadata sets the labels and annotations that never wait for a cluster's turn. It replaces both maps, and edits neither.
func (p *planner) setMetadata(work *workv1.ManifestWork, placement string) {
	owner := p.snapshot.Set.Namespace + "." + p.snapshot.Set.Name
	objectmeta.MergeLabels(work, map[string]string{workv1alpha1.ManifestWorkReplicaSetPlacementNameLabelKey: placement})
	if len(validation.IsValidLabelValue(owner)) == 0 {
		work.Labels[workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey] = owner
	}
	work.Annotations = objectmeta.Merged(work.Annotations, map[string]string{protocol.SetAnnotation: owner})
	if p.deletesData() {
		work.Annotations[api.DeleteDataAnnotation] = "true"
	} else {
		delete(work.Annotations, api.DeleteDataAnnotation)
	}
	if p.stopsFirst() {
		work.Annotations[api.MoveOrderAnnotation] = api.StopFirst
	} else if p.moveOrderErr == nil {
		delete(work.Annotations, api.MoveOrderAnnotation)
	}
}

func (p *planner) setPhase(work *workv1.ManifestWork, phase protocol.Phase) {
	if old, _ := protocol.PhaseOf(work); old == phase {
		return
	}
	if phase == "" {
		delete(work.Annotations, api.RemovalAnnotation)
	} else {
		work.Annotations[api.RemovalAnnotation] = string(phase)
	}
	work.Annotations[api.RemovalSinceAnnotation] = p.timestamp()
}

func (p *planner) timestamp() string { return p.snapshot.Now.UTC().Format(time.RFC3339Nano) }

// render returns nil if there is no such template or cluster.
// It also returns nil, with an error, if the cluster lacks a label, or the template goes past the limit there.
func (p *planner) render(template *worktemplate.Template, name string) (*worktemplate.Rendered, error) {
	cluster := p.snapshot.Clusters[name]
	if template == nil || cluster == nil {
		return nil, nil
	}
	rendered, err := RenderFor(template, cluster, p.snapshot.Set.Namespace, p.snapshot.Limits[name])
	if err != nil {
		return nil, err
	}
	return &rendered, nil
}

// RenderFor renders the template of a set in that hub namespace, whose limit on the cluster may be nil.
func RenderFor(template *worktemplate.Template, cluster metav1.Object, team string, limit binding.Limit) (worktemplate.Rendered, error) {
	if limit == nil {
		return template.Render(cluster)
	}
	return template.RenderWithin(cluster, team, limit.Namespaces())
}
