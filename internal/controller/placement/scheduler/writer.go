package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// decisionWriter writes one Placement's decisions in one pass.
type decisionWriter struct {
	client    client.Client
	recorder  *events.Recorder
	placement *clusterv1beta1.Placement
	state     *placementState
	// latest has the newest known version of each decision, by name.
	latest map[string]*clusterv1beta1.PlacementDecision
}

// writeDecisions makes the decisions hold the desired pages. It adds each write to the Placement's expectations.
func (s *scheduler) writeDecisions(ctx context.Context, observed *snapshot) error {
	w := &decisionWriter{
		client:    s.client,
		recorder:  s.recorder,
		placement: observed.placement,
		state:     observed.state,
		latest:    map[string]*clusterv1beta1.PlacementDecision{},
	}
	for _, object := range observed.objects {
		w.latest[object.Name] = object
	}
	start := time.Now()
	err := w.writeAll(ctx, decisions.Read(observed.objects))
	if w.state.expectations.written.Pending() {
		observeSince(bindDuration, start)
	}
	return err
}

func (w *decisionWriter) writeAll(ctx context.Context, stored []decisions.Page) error {
	writes, deletes := decisions.PlanWrites(w.placement.Name, stored, w.state.desired)
	for _, page := range writes {
		if err := w.write(ctx, page); err != nil {
			return w.failed(page.Name, err)
		}
	}
	for _, name := range deletes {
		if err := w.delete(ctx, w.latest[name]); err != nil {
			return w.failed(name, err)
		}
	}
	return nil
}

func (w *decisionWriter) write(ctx context.Context, page decisions.Page) error {
	decision, err := w.ensureObject(ctx, page)
	if err != nil {
		return err
	}
	before := decision.Status.Decisions
	if before != nil && slices.Equal(before, page.Clusters) {
		return nil
	}
	// An empty page is stored as an empty list, and not as null.
	decision.Status.Decisions = append([]clusterv1beta1.ClusterDecision{}, page.Clusters...)
	version := decision.ResourceVersion
	if err := w.client.Status().Update(ctx, decision); err != nil {
		return kube.StaleIfGone(err)
	}
	if decision.ResourceVersion == version {
		// An older CRD prunes scores, so the write can turn out to change nothing.
		return nil
	}
	w.updated(decision)
	w.recordUpdate(decision, decisions.Page{Clusters: before}, page)
	return nil
}

// ensureObject creates the page's decision, or updates its metadata, as needed. It returns a copy that may be edited.
func (w *decisionWriter) ensureObject(ctx context.Context, page decisions.Page) (*clusterv1beta1.PlacementDecision, error) {
	old := w.latest[page.Name]
	if old == nil {
		decision := newDecision(w.placement.Namespace, page.Name)
		w.setMetadata(decision, page)
		if err := w.create(ctx, decision); err != nil {
			return nil, err
		}
		return decision, nil
	}
	decision := old.DeepCopy()
	w.setMetadata(decision, page)
	if equality.Semantic.DeepEqual(&old.ObjectMeta, &decision.ObjectMeta) {
		return decision, nil
	}
	if err := w.client.Update(ctx, decision); err != nil {
		return nil, kube.StaleIfGone(err)
	}
	w.updated(decision)
	return decision, nil
}

func (w *decisionWriter) setMetadata(decision *clusterv1beta1.PlacementDecision, page decisions.Page) {
	objectmeta.MergeLabels(decision, page.Labels(w.placement.Name))
	delete(decision.Annotations, decisions.SteadyBonusAnnotation)
	if w.state.bonus != "" && page.Name == w.state.desired[0].Name {
		metav1.SetMetaDataAnnotation(&decision.ObjectMeta, decisions.SteadyBonusAnnotation, string(w.state.bonus))
	}
	if !metav1.IsControlledBy(decision, w.placement) {
		// Its controller, if it has one, is an earlier Placement of the same name.
		owners := slices.DeleteFunc(decision.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Controller != nil && *owner.Controller
		})
		owners = append(owners, *metav1.NewControllerRef(w.placement, decisions.PlacementKind))
		decision.OwnerReferences = owners
	}
}

func (w *decisionWriter) create(ctx context.Context, decision *clusterv1beta1.PlacementDecision) error {
	existing, err := kube.Find[clusterv1beta1.PlacementDecision](ctx, w.client, decision.Namespace, decision.Name)
	if err != nil {
		return err
	}
	if existing != nil && decisions.PlacementOf(existing).Name != w.placement.Name {
		return kube.ErrNotOwned
	}
	if err := w.client.Create(ctx, decision); err != nil {
		return err
	}
	w.state.expectations.written.Created(decision)
	w.latest[decision.Name] = decision
	w.recordEvent(decision, "DecisionCreate", "DecisionCreated", "decision "+decision.Name+" was created")
	return nil
}

func (w *decisionWriter) delete(ctx context.Context, decision *clusterv1beta1.PlacementDecision) error {
	err := w.client.Delete(ctx, decision, client.Preconditions{UID: &decision.UID})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	w.state.expectations.written.Deleted(decision)
	w.recordEvent(decision, "DecisionDelete", "DecisionDeleted", "decision "+decision.Name+" was deleted")
	return nil
}

func (w *decisionWriter) updated(decision *clusterv1beta1.PlacementDecision) {
	w.state.expectations.written.Updated(decision)
	w.latest[decision.Name] = decision
}

// failed adds the decision's name to an error, and remembers a write that may have been stored all the same.
func (w *decisionWriter) failed(name string, err error) error {
	if kube.MayBeStored(err) {
		w.state.expectations.unconfirmed.Add(newDecision(w.placement.Namespace, name))
	}
	return fmt.Errorf("%s: %w", name, err)
}
