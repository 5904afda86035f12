package placement

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const (
	// placementIndex finds the decisions for which placementOf gives a name.
	placementIndex = "placement"
	// leadAnnotation, on a Placement's first decision, stores its schedule.Lead.
	leadAnnotation = "berth.dev/balance-lead"
	// cacheLagLimit is when the API server is asked about a write. The watch never shows one that was undone while it was down.
	cacheLagLimit = 30 * time.Second
)

var placementKind = schema.GroupVersion(clusterv1beta1.GroupVersion).WithKind("Placement")

// placementOf names the Placement that a decision is for. One that something else
// controls, or that names none, gets a key that no Placement can have.
func placementOf(decision client.Object) schedule.Key {
	name := decision.GetLabels()[clusterv1beta1.PlacementLabel]
	if owner := metav1.GetControllerOfNoCopy(decision); owner != nil {
		name = ""
		if owner.Kind == placementKind.Kind && owner.APIVersion == placementKind.GroupVersion().String() {
			name = owner.Name
		}
	}
	if name == "" {
		name = "other:" + decision.GetName()
	}
	return schedule.Key{Namespace: decision.GetNamespace(), Name: name}
}

// cachedDecisions returns objects that must not be edited.
func cachedDecisions(ctx context.Context, cache client.Reader, key schedule.Key) ([]*clusterv1beta1.PlacementDecision, error) {
	var list clusterv1beta1.PlacementDecisionList
	err := cache.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingFields{placementIndex: key.Name}, client.UnsafeDisableDeepCopy)
	return kube.Pointers(list.Items), err
}

// stored is what a Placement's decisions hold.
type stored struct {
	pages []pages.Page
	lead  schedule.Lead
}

// storedOf leaves out what an earlier Placement of the same name left behind.
func storedOf(placement *clusterv1beta1.Placement, decisions []*clusterv1beta1.PlacementDecision) (s stored) {
	var own []*clusterv1beta1.PlacementDecision
	for _, decision := range decisions {
		if owner := metav1.GetControllerOfNoCopy(decision); owner == nil || owner.UID == placement.UID {
			own = append(own, decision)
			s.lead = max(s.lead, schedule.Lead(decision.Annotations[leadAnnotation]))
		}
	}
	s.pages = pages.Read(own)
	return s
}

func (s stored) has(page pages.Page) bool {
	return slices.ContainsFunc(s.pages, func(p pages.Page) bool { return p.Name == page.Name })
}

func (s stored) scores() map[string]int64 {
	scores := map[string]int64{}
	for _, page := range s.pages {
		for _, cluster := range page.Clusters {
			scores[cluster.ClusterName] = cluster.Score
		}
	}
	return scores
}

// unseenWrites are a Placement's writes that the cache may not show yet. Planning
// from decisions that are out of date could make a cluster blink.
type unseenWrites struct {
	newest  *clusterv1beta1.PlacementDecision
	deleted []types.UID
	at      time.Time
	// names has every decision that was written or deleted.
	names []string
}

// wait returns how much longer to wait at most. The events that end the wait also bring the task back.
func (r *record) wait(namespace, newestSeen string, cached []*clusterv1beta1.PlacementDecision) time.Duration {
	u := r.unseen
	behind := u.newest != nil && (newestSeen == "" || objectmeta.Newer(u.newest, newestSeen)) ||
		slices.ContainsFunc(cached, func(d *clusterv1beta1.PlacementDecision) bool {
			return d.DeletionTimestamp == nil && slices.Contains(u.deleted, d.UID)
		})
	if left := cacheLagLimit - time.Since(u.at); behind && left > 0 {
		return left
	}
	r.unseen = unseenWrites{}
	if !behind {
		return 0
	}
	for _, name := range u.names {
		r.unconfirmed.Add(decisionNamed(namespace, name))
	}
	return time.Millisecond
}

func decisionNamed(namespace, name string) *clusterv1beta1.PlacementDecision {
	return &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// publisher writes one Placement's decisions.
type publisher struct {
	*scheduler

	placement *clusterv1beta1.Placement
	record    *record
	decisions map[string]*clusterv1beta1.PlacementDecision
}

// publish makes the decisions hold what the record says, and reports whether that took a write.
func (s *scheduler) publish(ctx context.Context, placement *clusterv1beta1.Placement, r *record,
	decisions []*clusterv1beta1.PlacementDecision,
) (wrote bool, err error) {
	p := publisher{s, placement, r, map[string]*clusterv1beta1.PlacementDecision{}}
	for _, decision := range decisions {
		p.decisions[decision.Name] = decision
	}
	start := time.Now()
	err = p.apply(ctx, pages.Read(decisions))
	wrote = !r.unseen.at.IsZero()
	if wrote {
		observeSince(bindDuration, start)
	}
	return wrote, err
}

func (p publisher) apply(ctx context.Context, stored []pages.Page) error {
	writes, deletes := pages.Order(p.placement.Name, stored, p.record.published)
	for _, page := range writes {
		if err := p.write(ctx, page); err != nil {
			return p.failed(page.Name, err)
		}
	}
	for _, name := range deletes {
		decision := p.decisions[name]
		if err := p.client.Delete(ctx, decision, client.Preconditions{UID: &decision.UID}); client.IgnoreNotFound(err) != nil {
			return p.failed(name, err)
		}
		p.record.unseen.deleted = append(p.record.unseen.deleted, decision.UID)
		p.wrote(name, nil)
		p.event(decision, "DecisionDelete", "DecisionDeleted", "decision "+name+" was deleted")
	}
	return nil
}

func (p publisher) write(ctx context.Context, page pages.Page) error {
	decision, err := p.writeMetadata(ctx, page)
	if err != nil {
		return err
	}
	before, version := decision.Status.Decisions, decision.ResourceVersion
	if before != nil && slices.Equal(before, page.Clusters) {
		return nil
	}
	decision.Status.Decisions = append([]clusterv1beta1.ClusterDecision{}, page.Clusters...)
	// Under an older CRD, which prunes scores, the write can turn out to change nothing.
	if err := p.client.Status().Update(ctx, decision); err != nil || decision.ResourceVersion == version {
		return kube.StaleIfGone(err)
	}
	p.wrote(decision.Name, decision)
	p.announce(decision, pages.Page{Clusters: before}, page)
	return nil
}

func labelsOf(placement *clusterv1beta1.Placement, page pages.Page) map[string]string {
	return map[string]string{
		clusterv1beta1.PlacementLabel:          placement.Name,
		clusterv1beta1.DecisionGroupNameLabel:  page.GroupName,
		clusterv1beta1.DecisionGroupIndexLabel: strconv.Itoa(page.GroupIndex),
	}
}

// writeMetadata returns a copy of the page's decision, which it creates or mends as needed.
func (p publisher) writeMetadata(ctx context.Context, page pages.Page) (*clusterv1beta1.PlacementDecision, error) {
	old := p.decisions[page.Name]
	decision := decisionNamed(p.placement.Namespace, page.Name)
	if old != nil {
		decision = old.DeepCopy()
	}
	objectmeta.MergeLabels(decision, labelsOf(p.placement, page))
	delete(decision.Annotations, leadAnnotation)
	if p.record.lead != "" && page.Name == p.record.published[0].Name {
		metav1.SetMetaDataAnnotation(&decision.ObjectMeta, leadAnnotation, string(p.record.lead))
	}
	if !metav1.IsControlledBy(decision, p.placement) {
		isController := func(owner metav1.OwnerReference) bool { return owner.Controller != nil && *owner.Controller }
		decision.OwnerReferences = append(slices.DeleteFunc(decision.OwnerReferences, isController), *metav1.NewControllerRef(p.placement, placementKind))
	}
	switch {
	case old == nil:
		return decision, p.create(ctx, decision)
	case equality.Semantic.DeepEqual(&old.ObjectMeta, &decision.ObjectMeta):
		return decision, nil
	}
	if err := p.client.Update(ctx, decision); err != nil {
		return nil, kube.StaleIfGone(err)
	}
	p.wrote(decision.Name, decision)
	return decision, nil
}

func (p publisher) create(ctx context.Context, decision *clusterv1beta1.PlacementDecision) error {
	other, err := kube.Find[clusterv1beta1.PlacementDecision](ctx, p.client, decision.Namespace, decision.Name)
	if err != nil {
		return err
	}
	if other != nil && placementOf(other).Name != p.placement.Name {
		return kube.ErrNotOwned
	}
	if err := p.client.Create(ctx, decision); err != nil {
		return err
	}
	p.wrote(decision.Name, decision)
	p.event(decision, "DecisionCreate", "DecisionCreated", "decision "+decision.Name+" was created")
	return nil
}

func (p publisher) failed(name string, err error) error {
	if kube.MayBeStored(err) {
		p.record.unconfirmed.Add(decisionNamed(p.placement.Namespace, name))
	}
	return fmt.Errorf("%s: %w", name, err)
}

// wrote takes nil for a deletion.
func (p publisher) wrote(name string, decision *clusterv1beta1.PlacementDecision) {
	p.record.unseen.at = time.Now()
	p.record.unseen.names = append(p.record.unseen.names, name)
	if decision != nil {
		p.record.unseen.newest, p.decisions[decision.Name] = decision, decision
	}
}

func (p publisher) announce(decision *clusterv1beta1.PlacementDecision, before, after pages.Page) {
	had, has := pages.Clusters([]pages.Page{before}), pages.Clusters([]pages.Page{after})
	var changes, scores []string
	for _, cluster := range after.Clusters {
		scores = append(scores, fmt.Sprintf("%s:%d", cluster.ClusterName, cluster.Score))
		if !had.Has(cluster.ClusterName) {
			changes = append(changes, "+"+cluster.ClusterName)
		}
	}
	for _, cluster := range before.Clusters {
		if !has.Has(cluster.ClusterName) {
			changes = append(changes, "-"+cluster.ClusterName)
		}
	}
	if len(changes) > 0 {
		p.event(decision, "DecisionUpdate", "DecisionUpdated", "decision "+decision.Name+" changed: "+humanize.List(changes))
	}
	if len(scores) > 0 && (len(before.Clusters) == 0 || p.record.policy.ScoresVary()) {
		p.event(decision, "ScoreUpdate", "ScoreUpdated", "scores in "+decision.Name+": "+humanize.List(scores))
	}
}

func (p publisher) event(decision *clusterv1beta1.PlacementDecision, reason, action, note string) {
	p.recorder.Record(events.Event{Regarding: p.placement, Related: decision, Type: corev1.EventTypeNormal, Reason: reason, Action: action, Note: note})
}
