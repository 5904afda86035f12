package managedcluster

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/csr"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/expiry"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// ReasonNotIssued is the reason of a cluster whose approved request gets no certificate.
const ReasonNotIssued = "NotIssued"

// setCertificateIssued sets the condition CertificateIssued to False if the signer is overdue, and otherwise removes it.
// It returns the time that the signer has left, or zero if no certificate is awaited.
func setCertificateIssued(cluster *clusterv1.ManagedCluster, requests []*csr.Request, now time.Time) time.Duration {
	conditions := conditionsOf(cluster)
	newest := newestApproved(requests)
	if newest == nil || len(newest.Status.Certificate) > 0 {
		conditions.Remove(api.ConditionCertificateIssued)
		return 0
	}
	deadline := protocol.Decision(newest).LastUpdateTime.Add(protocol.SigningTimeout)
	if now.Before(deadline) {
		conditions.Remove(api.ConditionCertificateIssued)
		return deadline.Sub(now)
	}
	conditions.Set(api.ConditionCertificateIssued, false, ReasonNotIssued, "the request "+newest.Name+" "+protocol.NotIssuedMessage)
	return 0
}

// newestApproved returns the agent's last approved request, also if its signing has failed. It returns nil if there is none.
func newestApproved(requests []*csr.Request) *csr.Request {
	var newest *csr.Request
	for _, request := range requests {
		decision := protocol.Decision(request)
		if decision == nil || decision.Type == certificatesv1.CertificateDenied || csr.IsForAddOn(request) {
			continue
		}
		if newest == nil || objectmeta.OlderFirst(newest, request) < 0 {
			newest = request
		}
	}
	return newest
}

// exportExpiry passes on what the agent says of its certificate. Open Cluster Management's agent says nothing.
func (r *reconciler) exportExpiry(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	lease, err := kube.Find[coordinationv1.Lease](ctx, r.labelled, cluster.Name, protocol.LeaseName)
	var end time.Time
	if lease != nil && cluster.Spec.HubAcceptsClient {
		end, _ = time.Parse(time.RFC3339, lease.Annotations[api.CertificateExpiryAnnotation])
	}
	expiry.Agent.Set("", cluster.Name, end)
	return err
}
