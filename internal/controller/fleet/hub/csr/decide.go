package csr

import (
	"crypto"
	"fmt"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

const addOnLabel = "open-cluster-management.io/addon-name"

// IsForAddOn reports whether the request is that of an add-on of Open Cluster Management, which the add-on's own manager approves.
func IsForAddOn(request *Request) bool { return request.Labels[addOnLabel] != "" }

// needsDecision picks the pending requests that an agent has made, with its certificate or with a bootstrap token.
func needsDecision(request *Request) bool {
	if protocol.Decision(request) != nil || IsForAddOn(request) {
		return false
	}
	_, isAgent := protocol.IdentityOf(request.Spec.Username)
	return isAgent || strings.HasSuffix(request.Spec.Username, ":"+protocol.BootstrapServiceAccount)
}

// decide adds the condition Approved or Denied to the request, and reports whether it did.
// A valid request stays pending until the cluster is accepted.
func decide(request *Request, cluster *clusterv1.ManagedCluster, now time.Time) bool {
	if err := validate(request, cluster); err != nil {
		protocol.Decide(request, certificatesv1.CertificateDenied, "NotItsOwn", err.Error(), now)
		return true
	}
	if !cluster.Spec.HubAcceptsClient || cluster.DeletionTimestamp != nil {
		return false
	}
	protocol.Decide(request, certificatesv1.CertificateApproved, "AcceptedCluster", "the cluster is accepted, and this is its agent", now)
	return true
}

// validate allows a renewal by the cluster's agent itself, and a first request for the key that berth join made.
func validate(request *Request, cluster *clusterv1.ManagedCluster) error {
	identity, key, err := protocol.ReadRequest(request)
	if err != nil {
		return err
	}
	agent := cluster.Annotations[api.AgentAnnotation]
	if identity.Agent != agent && agent != api.AnyAgent {
		return fmt.Errorf("it is for the agent %s, and the cluster's is %q", identity.Agent, agent)
	}
	isRenewal := request.Spec.Username == identity.User()
	isFirstRequest := request.Spec.Username == protocol.BootstrapUser(cluster.Name) && isKeyOf(key, agent)
	if !isRenewal && !isFirstRequest {
		return fmt.Errorf("%s is not that agent", request.Spec.Username)
	}
	return nil
}

func isKeyOf(key crypto.PublicKey, agent string) bool {
	owner, err := protocol.AgentOf(key)
	return err == nil && owner == agent
}

// agentToRecord returns the agent of a request that a person has approved, if the cluster has no agent yet. Otherwise it is empty.
func agentToRecord(request *Request, cluster *clusterv1.ManagedCluster) string {
	// berth join records the name of berth's own agent.
	if cluster.Annotations[api.AgentAnnotation] != "" || request.Name == protocol.RequestName(cluster.Name) {
		return ""
	}
	decision := protocol.Decision(request)
	if decision == nil || decision.Type != certificatesv1.CertificateApproved {
		return ""
	}
	if decision.LastUpdateTime.Before(&cluster.CreationTimestamp) {
		// The approval was for an earlier cluster of the same name.
		return ""
	}
	identity, _, err := protocol.ReadRequest(request)
	if err != nil {
		return ""
	}
	return identity.Agent
}
