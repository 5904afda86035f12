// Package teamaccess gives a hub namespace whose binding has a limit its namespaces and rights on each member, by a ManifestWork.
// The member's own RBAC then holds that namespace's sets to the limit, whichever agent applies them.
package teamaccess

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

// writtenAnnotation has the digest of the spec that was written, and the generation which that gave.
const writtenAnnotation = "berth.dev/written"

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager. A request has the cluster as its namespace, and the team as its name.
func Setup(mgr manager.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	onEdit := builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{},
		predicate.AnnotationChangedPredicate{}))
	return builder.ControllerManagedBy(mgr).
		Named("teamaccess").
		WithOptions(reconcile.Workers[reconcile.Request](4)).
		Watches(&workv1.ManifestWork{}, handler.EnqueueRequestsFromMapFunc(teamOfWork), onEdit).
		Watches(&clusterv1.ManagedCluster{}, handler.EnqueueRequestsFromMapFunc(r.teamsOfCluster), onEdit).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.teamsOfCluster)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, handler.EnqueueRequestsFromMapFunc(r.everyTeam), onEdit).
		Watches(&clusterv1beta2.ManagedClusterSetBinding{}, handler.EnqueueRequestsFromMapFunc(r.clustersOfBinding), onEdit).
		Complete(reconcile.Loop(nil, r.sync))
}

func (r *reconciler) sync(ctx context.Context, _ *reconcile.Pass, request reconcile.Request) error {
	team := request.Name
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, r.client, "", request.Namespace)
	if err != nil || cluster == nil || !takesWorks(cluster) {
		return err
	}
	bindings, err := binding.Read(ctx, r.client, team)
	if err != nil {
		return err
	}
	stored, err := kube.Find[workv1.ManifestWork](ctx, r.client, cluster.Name, workName(team))
	if err != nil {
		return err
	}
	limit := bindings.Of(cluster).Limit()
	switch {
	case stored != nil && stored.Labels[api.TeamLabel] != team:
		return kube.ErrNotOwned
	case stored != nil && stored.DeletionTimestamp != nil:
		return nil
	case len(limit) > 0:
		return r.write(ctx, request, stored, specFor(team, limit))
	case stored != nil:
		return r.deleteIfUnused(ctx, stored, team)
	}
	return nil
}

func takesWorks(cluster *clusterv1.ManagedCluster) bool {
	return cluster.DeletionTimestamp == nil && cluster.Spec.HubAcceptsClient && !api.IsInventoryOnly(cluster)
}

// write takes the stored work, or nil.
func (r *reconciler) write(
	ctx context.Context, request reconcile.Request, stored *workv1.ManifestWork, spec workv1.ManifestWorkSpec,
) error {
	mark := func(generation int64) map[string]string {
		return map[string]string{writtenAnnotation: digest.Of(spec, 10) + "/" + strconv.FormatInt(generation, 10)}
	}
	if stored == nil {
		work := &workv1.ManifestWork{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Namespace:   request.Namespace,
			Name:        workName(request.Name),
			Labels:      map[string]string{api.TeamLabel: request.Name},
			Annotations: mark(1),
		}}
		// If the cluster's namespace is not there yet, its event brings another pass.
		return client.IgnoreNotFound(r.client.Create(ctx, work))
	}
	if stored.Annotations[writtenAnnotation] == mark(stored.Generation)[writtenAnnotation] {
		return nil
	}
	stored.Spec = spec
	if err := r.client.Update(ctx, stored); err != nil {
		return kube.StaleIfGone(err)
	}
	return kube.Patch(ctx, r.client, stored, func() { stored.Annotations = objectmeta.Merged(stored.Annotations, mark(stored.Generation)) })
}

// deleteIfUnused keeps the rights for as long as one of the team's works is applied with them.
// A binding may have been deleted by mistake, and what runs must go on being repaired.
func (r *reconciler) deleteIfUnused(ctx context.Context, access *workv1.ManifestWork, team string) error {
	var works workv1.ManifestWorkList
	if err := r.client.List(ctx, &works, client.InNamespace(access.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(kube.Pointers(works.Items), func(work *workv1.ManifestWork) bool { return limitedTeamOf(work) == team }) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, access, client.Preconditions{UID: &access.UID}))
}

// limitedTeamOf is empty unless the work is a set's, and is applied as its team's account.
func limitedTeamOf(work *workv1.ManifestWork) string {
	team := protocol.SetOf(work).Namespace
	if executor := work.Spec.Executor; executor != nil && executor.Subject.ServiceAccount != nil {
		if *executor.Subject.ServiceAccount == protocol.TeamAccount(team) {
			return team
		}
	}
	return ""
}

func teamOfWork(_ context.Context, object client.Object) []reconcile.Request {
	team := cmp.Or(object.GetLabels()[api.TeamLabel], limitedTeamOf(object.(*workv1.ManifestWork)))
	if team == "" {
		return nil
	}
	return clusterwatch.Requests([]string{object.GetNamespace()}, []string{team})
}

func (r *reconciler) teamsOfCluster(ctx context.Context, cluster client.Object) []reconcile.Request {
	return clusterwatch.Requests([]string{cluster.GetName()}, r.limitedTeams(ctx))
}

func (r *reconciler) everyTeam(ctx context.Context, _ client.Object) []reconcile.Request {
	return clusterwatch.Requests(clusterwatch.Names(ctx, r.client), r.limitedTeams(ctx))
}

func (r *reconciler) clustersOfBinding(ctx context.Context, object client.Object) []reconcile.Request {
	if !hasLimit(object) {
		return nil
	}
	return clusterwatch.Requests(clusterwatch.Names(ctx, r.client), []string{object.GetNamespace()})
}

func (r *reconciler) limitedTeams(ctx context.Context) []string {
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	// Reading the cache fails only when the controller stops.
	_ = r.client.List(ctx, &bindings, client.UnsafeDisableDeepCopy)
	teams := sets.New[string]()
	for _, object := range kube.Pointers(bindings.Items) {
		if hasLimit(object) {
			teams.Insert(object.Namespace)
		}
	}
	return teams.UnsortedList()
}

func hasLimit(object client.Object) bool {
	_, isLimited := object.GetAnnotations()[api.MemberNamespacesAnnotation]
	return isLimited
}
