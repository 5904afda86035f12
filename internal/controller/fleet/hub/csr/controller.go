// Package csr approves or denies the CertificateSigningRequests of the members' agents.
package csr

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// Request is a request for a certificate.
type Request = certificatesv1.CertificateSigningRequest

type reconciler struct {
	client client.Client
	// live reads from the API server, so that no request is approved for a cluster that was just revoked.
	live     client.Reader
	labelled client.Reader
}

// Setup adds the controller to the manager. It takes the cache from clusterwatch.NewCache.
// Each pass decides all the requests of one cluster.
func Setup(mgr manager.Manager, labelled cache.Cache) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), labelled: labelled}
	return builder.ControllerManagedBy(mgr).
		Named("clusterrequests").
		For(&clusterv1.ManagedCluster{}).
		WithOptions(reconcile.Workers[reconcile.Request](4)).
		WatchesRawSource(clusterwatch.Labelled(labelled, &Request{})).
		Complete(reconcile.Loop(nil, r.sync))
}

// List returns the requests that are labelled with the cluster's name. They are shared with the cache.
func List(ctx context.Context, labelled client.Reader, cluster string) ([]*Request, error) {
	var list certificatesv1.CertificateSigningRequestList
	err := labelled.List(ctx, &list, client.MatchingLabels{clusterv1.ClusterNameLabelKey: cluster}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	return kube.Pointers(list.Items), nil
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster reconcile.Request) error {
	requests, err := List(ctx, r.labelled, cluster.Name)
	if err != nil {
		return err
	}
	for _, request := range requests {
		if err := r.recordApprovedAgent(ctx, cluster.Name, request); err != nil {
			return err
		}
		if !needsDecision(request) {
			continue
		}
		if err := r.approveOrDeny(ctx, cluster.Name, request, pass.Now()); err != nil {
			return err
		}
	}
	return nil
}

// recordApprovedAgent gives a cluster that has no agent the one whose request a person has approved, as clusteradm accept does.
func (r *reconciler) recordApprovedAgent(ctx context.Context, clusterName string, request *Request) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, r.client, "", clusterName)
	if err != nil || cluster == nil {
		return err
	}
	agent := agentToRecord(request, cluster)
	if agent == "" {
		return nil
	}
	return kube.Patch(ctx, r.client, cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, agent) })
}

func (r *reconciler) approveOrDeny(ctx context.Context, clusterName string, cached *Request, now time.Time) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, r.live, "", clusterName)
	if err != nil || cluster == nil {
		return err
	}
	request := cached.DeepCopy()
	if !decide(request, cluster, now) {
		return nil
	}
	return kube.StaleIfGone(r.client.SubResource("approval").Update(ctx, request))
}
