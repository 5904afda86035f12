package fleet

import (
	"context"
	"crypto"
	"fmt"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// addOnLabel is on the requests of Open Cluster Management's add-ons, which their own managers approve.
const addOnLabel = "open-cluster-management.io/addon-name"

// ReasonNotIssued is that of a cluster whose approved request gets no certificate.
const ReasonNotIssued = "NotIssued"

type certificateRequest = certificatesv1.CertificateSigningRequest

func setupRequests(mgr manager.Manager, h hub) error {
	return builder.ControllerManagedBy(mgr).Named("clusterrequests").For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](4)).
		WatchesRawSource(h.clusterOfLabel(&certificateRequest{})).
		Complete(kube.BackOff(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return kube.Result(0, h.decideRequests(ctx, request.Name))
		})))
}

// requestsOf gives objects that are shared with the cache.
func (h hub) requestsOf(ctx context.Context, cluster string) ([]*certificateRequest, error) {
	var list certificatesv1.CertificateSigningRequestList
	err := h.labelled.List(ctx, &list, client.MatchingLabels{clusterv1.ClusterNameLabelKey: cluster}, client.UnsafeDisableDeepCopy)
	return kube.Pointers(list.Items), err
}

func (h hub) decideRequests(ctx context.Context, name string) error {
	requests, err := h.requestsOf(ctx, name)
	if err != nil {
		return err
	}
	for _, request := range requests {
		if err := h.pinApproved(ctx, name, request); err != nil {
			return err
		}
		_, isAgent := protocol.IdentityOf(request.Spec.Username)
		if protocol.Decision(request) != nil || request.Labels[addOnLabel] != "" || !isAgent && !strings.HasSuffix(request.Spec.Username, ":"+protocol.JoinAccount) {
			continue
		}
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, h.live, "", name)
		if cluster == nil {
			return err
		}
		request = request.DeepCopy()
		switch refusal := refuse(request, cluster); {
		case refusal != nil:
			protocol.Decide(request, certificatesv1.CertificateDenied, "NotItsOwn", refusal.Error())
		case cluster.Spec.HubAcceptsClient && cluster.DeletionTimestamp == nil:
			protocol.Decide(request, certificatesv1.CertificateApproved, "AcceptedCluster", "the cluster is accepted, and this is its agent")
		default:
			continue
		}
		if err := h.client.SubResource("approval").Update(ctx, request); err != nil {
			return kube.StaleIfGone(err)
		}
	}
	return nil
}

// pinApproved gives a cluster with no agent the one whose request a person has approved for it, as clusteradm accept does.
func (h hub) pinApproved(ctx context.Context, name string, request *certificateRequest) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, h.client, "", name)
	decision := protocol.Decision(request)
	if cluster == nil || cluster.Annotations[api.AgentAnnotation] != "" || request.Name == protocol.RequestName(name) ||
		decision == nil || decision.Type != certificatesv1.CertificateApproved || decision.LastUpdateTime.Before(&cluster.CreationTimestamp) {
		return err
	}
	identity, _, invalid := protocol.ReadRequest(request)
	if invalid != nil {
		return nil
	}
	return kube.Patch(ctx, h.client, cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, identity.Agent) })
}

// refuse lets through a renewal by the agent itself, and a first request for the key that berth join made.
func refuse(request *certificateRequest, cluster *clusterv1.ManagedCluster) error {
	identity, key, err := protocol.ReadRequest(request)
	switch pinned := cluster.Annotations[api.AgentAnnotation]; {
	case err != nil:
		return err
	case identity.Agent != pinned && pinned != api.AnyAgent:
		return fmt.Errorf("it is for the agent %s, and the cluster's is %q", identity.Agent, pinned)
	case request.Spec.Username == identity.User():
		return nil
	case request.Spec.Username != protocol.JoinUser(cluster.Name) || !isKeyOf(key, pinned):
		return fmt.Errorf("%s is not that agent", request.Spec.Username)
	}
	return nil
}

func isKeyOf(key crypto.PublicKey, agent string) bool {
	owner, err := protocol.AgentOf(key)
	return err == nil && owner == agent
}

// checkIssued edits the condition CertificateIssued, and returns when to look again.
func (h hub) checkIssued(ctx context.Context, cluster *clusterv1.ManagedCluster) (again time.Duration, _ error) {
	requests, err := h.requestsOf(ctx, cluster.Name)
	var newest *certificateRequest
	for _, request := range requests {
		decision := protocol.Decision(request)
		if decision != nil && decision.Type != certificatesv1.CertificateDenied && request.Labels[addOnLabel] == "" && (newest == nil || objectmeta.OlderFirst(newest, request) < 0) {
			newest = request
		}
	}
	conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
	if newest != nil && len(newest.Status.Certificate) == 0 {
		again = protocol.SigningTime - time.Since(protocol.Decision(newest).LastUpdateTime.Time)
		if again <= 0 {
			conditions.Set(api.ConditionCertificateIssued, false, ReasonNotIssued, "the request "+newest.Name+" "+protocol.NotIssued)
			return 0, err
		}
	}
	conditions.Remove(api.ConditionCertificateIssued)
	return again, err
}
