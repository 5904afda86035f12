// Package dnspeers tells each member the public keys of the other members that serve its zones, so that they sign their answers.
package dnspeers

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager. Each pass decides for all members.
func Setup(mgr manager.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	return builder.ControllerManagedBy(mgr).
		Named("dnspeers").
		WithOptions(reconcile.Workers[reconcile.Request](1)).
		Watches(&berthv1.SiteReport{}, everything, builder.WithPredicates(predicate.Funcs{UpdateFunc: haveKeysChanged})).
		Watches(&clusterv1.ManagedCluster{}, everything, builder.WithPredicates(predicate.Funcs{UpdateFunc: hasMembershipChanged})).
		Complete(reconcile.Loop(nil, r.sync))
}

func haveKeysChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*berthv1.SiteReport), update.ObjectNew.(*berthv1.SiteReport)
	return !equality.Semantic.DeepEqual(before.Spec.SigningKeys, after.Spec.SigningKeys)
}

func hasMembershipChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*clusterv1.ManagedCluster), update.ObjectNew.(*clusterv1.ManagedCluster)
	return isMember(before) != isMember(after) || before.Annotations[api.PeersAnnotation] != after.Annotations[api.PeersAnnotation]
}

func (r *reconciler) sync(ctx context.Context, _ *reconcile.Pass, _ reconcile.Request) error {
	all, err := sites.Read(ctx, r.client)
	if err != nil {
		return err
	}
	peers := peersOf(all)
	var outdated []*clusterv1.ManagedCluster
	for name, site := range all {
		if site.Cluster.Annotations[api.PeersAnnotation] != encode(peers[name]) {
			outdated = append(outdated, site.Cluster.DeepCopy())
		}
	}
	return kube.TryForEach(kube.Writers, outdated, func(cluster *clusterv1.ManagedCluster) error {
		return client.IgnoreNotFound(kube.Patch(ctx, r.client, cluster, func() {
			delete(cluster.Annotations, api.PeersAnnotation)
			if list := encode(peers[cluster.Name]); list != "" {
				metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.PeersAnnotation, list)
			}
		}))
	})
}

// encode is empty for no peers.
func encode(peers []berthv1.SigningKey) string {
	if len(peers) == 0 {
		return ""
	}
	// Strings and bytes always encode.
	content, _ := json.Marshal(peers)
	return string(content)
}
