package workset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/fleet/rollout"
	"berth.dev/berth/internal/fleet/stamp"
	"berth.dev/berth/internal/kube"
)

// pass is one reconcile of one set.
type pass struct {
	// client is nil in a pass that only foresees.
	client client.Client
	reader client.Reader
	set    *workSet
	recent *recentWrites
	now    time.Time

	// all has the set's works, and works the one that counts for each cluster.
	all   []*workv1.ManifestWork
	works map[string]*workv1.ManifestWork

	template *stamp.Template
	// mistake is a fault in the spec. It stops deliveries, but not withdrawals.
	mistake error
	// targets has the chosen clusters.
	targets map[string]target
	shares  []share
	writes  []func(context.Context) error
}

// share is the part of the rollout that one Placement has.
type share struct {
	choice

	name    string
	step    rollout.Step
	summary workv1alpha1.ManifestWorkReplicaSetSummary
}

func (p *pass) planAll(ctx context.Context) error {
	p.template, p.mistake = stamp.Parse(&p.set.Spec.ManifestWorkTemplate, protocol.DeletesData(p.set))
	p.targets = map[string]target{}
	for _, ref := range p.set.Spec.PlacementRefs {
		if err := p.plan(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) isChosen(cluster string) bool {
	_, chosen := p.targets[cluster]
	return chosen
}

func (p *pass) isDeselected(work *workv1.ManifestWork) bool {
	// Older releases of Open Cluster Management do not note a work's Placement.
	mayBeOf := func(s share) bool { return s.name == placementOf(work) || placementOf(work) == "" }
	return !p.isChosen(work.Namespace) && !slices.ContainsFunc(p.shares, func(s share) bool { return mayBeOf(s) && s.doubt != "" })
}

func (p *pass) run(ctx context.Context) (again time.Duration, err error) {
	if err := p.planAll(ctx); err != nil {
		return 0, err
	}
	for _, work := range p.all {
		if unwanted, err := p.isUnwanted(ctx, work); err != nil {
			return 0, err
		} else if unwanted {
			p.writes = append(p.writes, func(ctx context.Context) error { return p.withdraw(ctx, work) })
		}
	}
	writeErr := p.flush(ctx)
	if kube.IsStale(writeErr) {
		return 0, writeErr
	}
	for _, s := range p.shares {
		if wait := max(time.Until(s.step.Again), time.Millisecond); !s.step.Again.IsZero() && (again == 0 || wait < again) {
			again = wait
		}
	}
	return again, cmp.Or(kube.UpdateStatus(ctx, p.client, p.set, func() { p.describe(writeErr) }), writeErr)
}

func (p *pass) isUnwanted(ctx context.Context, work *workv1.ManifestWork) (bool, error) {
	at := slices.IndexFunc(p.shares, func(s share) bool { return s.name == placementOf(work) })
	switch {
	case p.works[work.Namespace] != work:
		return true, nil
	case !p.isDeselected(work):
		return false, nil
	}
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, p.reader, "", work.Namespace)
	if at < 0 || cluster == nil {
		return true, err
	}
	// A site that is drained keeps its work until its traffic has left, and the work runs elsewhere.
	s, deletesData := p.shares[at], protocol.DeletesData(p.set) && len(drain.DataOf(work, true)) > 0
	switch asked, forced := drain.IsAsked(cluster); {
	case !asked:
		// After an undrain, the Placement may choose it again once the taint is gone.
		return !drain.IsEvicting(cluster), nil
	case !drain.MayRemoveWork(cluster) || deletesData && !forced:
		return false, nil
	case len(s.clusters) == 0:
		return forced, nil
	}
	return p.mistake == nil && len(s.step.Unfinished) == 0 && len(s.step.Failures) < len(s.clusters) && s.step.Halted == "", nil
}

func (p *pass) plan(ctx context.Context, ref workv1alpha1.LocalPlacementReference) (err error) {
	s := share{name: ref.Name}
	if s.choice, err = readChoice(ctx, p.reader, p.set.Namespace, ref.Name); err != nil {
		return err
	}
	s.clusters = slices.DeleteFunc(s.clusters, func(cluster rollout.Cluster) bool { return p.isChosen(cluster.Name) })
	for i := range s.clusters {
		cluster := &s.clusters[i]
		if p.targets[cluster.Name], err = p.assess(ctx, cluster, ref.Name); err != nil {
			return err
		}
		count(&s.summary, p.works[cluster.Name], p.targets[cluster.Name].digest)
	}
	if s.placement != nil {
		pace, err := rollout.PaceOf(ref.RolloutStrategy, s.placement.Spec.DecisionStrategy.GroupStrategy)
		if err == nil {
			s.step = pace.Next(s.clusters, p.now)
		} else if p.mistake == nil {
			p.mistake = fmt.Errorf("the rollout strategy for %s: %w", ref.Name, err)
		}
	}
	// An earlier Placement may turn out to have these clusters, and a slower pace.
	inDoubt := s.doubt != "" || slices.ContainsFunc(p.shares, func(earlier share) bool { return earlier.doubt != "" })
	for _, name := range s.step.Start {
		if t := p.targets[name]; !inDoubt && t.spec != nil {
			p.writes = append(p.writes, func(ctx context.Context) error { return p.write(ctx, t) })
		}
	}
	p.shares = append(p.shares, s)
	return nil
}

// assess sets the cluster's state, and mends its work where that need not wait for its turn.
func (p *pass) assess(ctx context.Context, cluster *rollout.Cluster, placement string) (t target, _ error) {
	var managed clusterv1.ManagedCluster
	key, work := client.ObjectKey{Name: cluster.Name}, p.works[cluster.Name]
	err := cmp.Or(p.reader.Get(ctx, key, &managed, client.UnsafeDisableDeepCopy), p.reader.Get(ctx, key, &corev1.Namespace{}, client.UnsafeDisableDeepCopy))
	cluster.State, cluster.Since = rollout.UnderWay, p.now
	switch {
	case apierrors.IsNotFound(err) || managed.DeletionTimestamp != nil:
		cluster.Impediment = "it is not an accepted cluster"
		return t, nil
	case err != nil || p.template == nil:
		return t, err
	case work != nil && work.DeletionTimestamp != nil:
		cluster.Impediment = "its agent has yet to remove the last work"
		p.writes = append(p.writes, func(ctx context.Context) error { return p.withdraw(ctx, work) })
		return t, nil
	}
	stamped, err := p.template.For(&managed)
	if err != nil {
		cluster.State, cluster.Impediment = rollout.Failed, err.Error()
		return t, nil
	}
	t = target{cluster.Name, placement, protocol.HasOwnAgent(&managed), stamped.Digest(), stamped.Spec}
	isUpdated := work != nil && work.Annotations[digestAnnotation] == t.digest
	if cluster.State = rollout.Waiting; isUpdated {
		cluster.State, cluster.Since, cluster.Impediment = progressOf(work)
		cluster.Since = p.recent.since(work, cluster.State == rollout.Ready, cluster.Since, p.now)
	} else if work != nil {
		state, _, _ := progressOf(work)
		cluster.Ailing = state != rollout.Ready
	}
	switch {
	case isUpdated && work.Annotations[generationAnnotation] != strconv.FormatInt(work.Generation, 10):
		cluster.State, cluster.Impediment = rollout.UnderWay, "an edit of its work is being undone"
		p.writes = append(p.writes, func(ctx context.Context) error { return p.write(ctx, t) })
	case work != nil && !p.isMarked(work, placement):
		p.writes = append(p.writes, func(ctx context.Context) error { return p.remark(ctx, work, placement) })
	}
	return t, nil
}

// flush tries every write, and prefers a real error to a lost race.
func (p *pass) flush(ctx context.Context) error {
	return kube.TryEach(kube.Writers, p.writes, func(write func(context.Context) error) error { return write(ctx) })
}

func (p *pass) finalize(ctx context.Context) error {
	var clusters []string
	for _, work := range p.all {
		clusters = append(clusters, work.Namespace)
		p.writes = append(p.writes, func(ctx context.Context) error { return p.withdraw(ctx, work) })
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	if len(clusters) > 0 && p.set.Spec.CascadeDeletionPolicy == workv1alpha1.Foreground {
		return kube.UpdateStatus(ctx, p.client, p.set, func() { p.describeDeletion(clusters) })
	}
	return client.IgnoreNotFound(kube.Patch(ctx, p.client, p.set, func() { controllerutil.RemoveFinalizer(p.set, workv1alpha1.ManifestWorkReplicaSetFinalizer) }))
}
