package mysql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// No event tells of a ConfigMap that the user made, nor of a certificate that is getting old.
const busyPeriod, idlePeriod = 2 * time.Second, time.Minute

// keeper keeps the objects that a cluster owns, and says how that went in the condition Applied.
type keeper struct {
	client        client.Client
	applier       *kube.Applier
	lines         *lines
	instanceImage string
}

// keeping is one reconcile of one cluster.
type keeping struct {
	*keeper
	*workload

	// ignored has what this pass finds to have no effect.
	ignored []status.Ignored
	// growth is to be the status's record of the volumes.
	growth map[string]perconav1.VolumeGrowth
	// refusal is why the members do not get mysql.image.
	refusal status.Outcome
	// updatePending says that this berth would make other pods. That is known with hasKeptSets.
	updatePending, hasKeptSets bool
}

// workload is a cluster with what Kubernetes has for its members.
type workload struct {
	specs.Cluster

	// set is nil if there is none, and may be another's.
	set    *appsv1.StatefulSet
	pods   []*corev1.Pod
	claims []*corev1.PersistentVolumeClaim
}

func readWorkload(ctx context.Context, reader client.Reader, c specs.Cluster) (*workload, error) {
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	ours := []client.ListOption{client.InNamespace(c.Namespace), client.MatchingLabels(c.Selector(specs.MySQL))}
	set, err := kube.Find[appsv1.StatefulSet](ctx, reader, c.Namespace, c.NameOf(specs.MySQL))
	err = errors.Join(err, reader.List(ctx, &pods, ours...), reader.List(ctx, &claims, ours...))
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return &workload{c, set, kube.Pointers(pods.Items), kube.Pointers(claims.Items)}, err
}

// foreign names a StatefulSet or volume that berth did not make. Percona's operator lays its data out otherwise, and may still run.
func (w *workload) foreign() (none status.Outcome) {
	const fix = "was not made by berth, and is left alone: to move its data in, make a cluster of another name with spec.follow, and then run berth promote; see docs/from-percona.md"
	if w.set != nil && !specs.IsMadeByBerth(w.set) {
		return status.Waiting(reasonNotOwned, "the StatefulSet %s %s", w.set.Name, fix)
	}
	for _, claim := range w.claims {
		if _, isData := w.Ordinal(specs.ClaimPrefix, claim.Name); isData && !specs.IsMadeByBerth(claim) {
			return status.Waiting(reasonNotOwned, "the volume %s %s", claim.Name, fix)
		}
	}
	return none
}

// Reconcile implements reconcile.Reconciler.
func (k *keeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, err := findCluster(ctx, k.client, request.NamespacedName)
	// The cache hides one that is being imported, but its volumes and record lead here all the same.
	if c.PerconaServerMySQL == nil || api.IsImporting(c) {
		return kube.Result(0, err)
	}
	p := &keeping{keeper: k, growth: maps.Clone(c.Status.StorageAutoscaling)}
	p.workload, err = readWorkload(ctx, k.client, c)
	if err != nil {
		return kube.Result(0, err)
	}
	if c.DeletionTimestamp != nil {
		return kube.Result(busyPeriod, p.finalize(ctx))
	}
	obstacle, failure := classify(p.sync(ctx))
	if kube.IsStale(failure) {
		return kube.Result(0, failure)
	}
	again := idlePeriod
	if slices.Contains([]string{reasonPredecessor, reasonNotOwned, reasonChoosing, reasonCheckingImage}, obstacle.Reason) {
		again = busyPeriod
	}
	return kube.Result(again, errors.Join(failure, kube.UpdateStatus(ctx, k.client, c.PerconaServerMySQL, func() {
		c.Status.StorageAutoscaling = p.growth
		setObstacle(c, conditionApplied, obstacle)
		if p.hasKeptSets {
			p.reportUpdate()
		}
		conditions(c).SetUnsupported(append(unsupported(c), p.ignored...)...)
	})))
}

// classify turns the errors that a quick retry does not mend into obstacles.
func classify(obstacle status.Outcome, err error) (status.Outcome, error) {
	switch {
	case err == nil:
		return obstacle, nil
	case errors.Is(err, kube.ErrNotOwned):
		return status.Waiting(reasonNotOwned, "%v: delete it, or rename the cluster", err), nil
	case apierrors.IsInvalid(err):
		return status.Stalled(reasonInvalid, "%v", err), nil
	}
	return status.Retrying(err), err
}

// sync changes nothing that runs until it has found the spec usable.
func (p *keeping) sync(ctx context.Context) (status.Outcome, error) {
	if obstacle := cmp.Or(p.foreign(), p.checkSpec()); obstacle.Reason != "" {
		return obstacle, nil
	}
	if p.set == nil && asksForVersion(p.Cluster) && conditions(p.Cluster).Current(conditionVersion) == nil {
		return status.Waiting(reasonChoosing, "the version service is being asked for the first images"), nil
	}
	r, obstacle, err := p.takeUpRecord(ctx)
	if obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	if p.Spec.Follow != nil && r.term.Followed == "" && r.term.Primary != failover.Nobody {
		p.ignored = append(p.ignored, status.Ignored{Fields: []string{"spec.follow"}, Why: "only a new cluster can follow, and this one has data of its own"})
	}
	if obstacle, err := p.syncTLS(ctx); obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	if err := errors.Join(p.syncKey(ctx), p.syncMembers(ctx, r), p.syncProxy(ctx), p.syncServices(ctx, r.term.Members)); err != nil {
		return status.Outcome{}, err
	}
	p.hasKeptSets = true
	if p.set == nil || p.set.Status.ObservedGeneration == 0 {
		if obstacle, err := kube.CheckNodes(ctx, p.client); obstacle.Reason != "" || err != nil {
			return obstacle, err
		}
	}
	obstacle, err = p.growVolumes(ctx)
	return cmp.Or(p.refusal, obstacle), err
}

func (p *keeping) checkSpec() (none status.Outcome) {
	mysql := p.Spec.MySQL
	if err := p.CheckVolume(); err != nil {
		return status.Stalled(reasonInvalid, "%v", err)
	}
	switch {
	case mysql.VaultSecretName != "":
		return status.Stalled(reasonInvalid, "berth does not read Vault, and runs no server without the encryption that was asked for: remove mysql.vaultSecretName, and use encrypted volumes")
	case mysql.Bootstrap != nil && mysql.Bootstrap.Mode == "manual":
		return status.Waiting(reasonManual, "berth joins no group that is made elsewhere, and makes none of its own while mysql.bootstrap.mode is manual")
	case p.set != nil && specs.DataSource(p.set) != specs.DataSource(p.MemberSet(specs.Inputs{}, 0)):
		return status.Stalled(reasonInvalid, "the data is in a %s, and cannot move: set mysql.volumeSpec back", specs.DataSource(p.set))
	}
	return none
}

// takeUpRecord makes the record, or takes over that of a deleted cluster whose volumes are still there.
func (p *keeping) takeUpRecord(ctx context.Context) (_ *record, obstacle status.Outcome, _ error) {
	r, err := findRecord(ctx, p.client, p.Cluster)
	if err != nil || r.isOf(p.Cluster) {
		return r, obstacle, err
	}
	isNew := p.set == nil || !metav1.IsControlledBy(p.set, p)
	if isNew && (p.set != nil || len(p.pods) > 0) {
		return nil, status.Waiting(reasonPredecessor, "the StatefulSet and pods of a deleted cluster of this name must go first"), nil
	}
	term, volumes := failover.Unknown(p.IsGroup(), int(p.Spec.MySQL.Size)), 0
	for _, claim := range p.claims {
		if ordinal, isData := p.Ordinal(specs.ClaimPrefix, claim.Name); isData && claim.DeletionTimestamp == nil {
			volumes = max(volumes, ordinal+1)
		}
	}
	r = cmp.Or(r, &record{})
	switch {
	case !isNew && *p.set.Spec.Replicas > 0:
		term.Members = int(*p.set.Spec.Replicas)
	case volumes == 0 && p.Spec.MySQL.VolumeSpec.HostPath == nil:
		term.Fresh, r.restores = true, ""
	case !r.readable:
		term.Members, term.Stopped = max(term.Members, volumes), true
	case r.term.Group != p.IsGroup():
		return nil, status.Stalled(reasonInvalid, "the volumes are from a cluster of the other mysql.clusterType: make the cluster with that, or delete its volumes"), nil
	default:
		term = r.term
		term.Stopped = true
	}
	return r, obstacle, r.store(ctx, p.client, p.Cluster, term)
}
