package registration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// FindCluster fails if the hub has no such cluster.
func FindCluster(ctx context.Context, hub client.Reader, name string) (*clusterv1.ManagedCluster, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
	if cluster == nil && err == nil {
		err = fmt.Errorf("the hub has no cluster %s: berth status lists its clusters, and berth join adds one", name)
	}
	return cluster, err
}

// Accept admits a cluster. The hub itself approves the request of berth's agent. Another's is approved here, and
// agent says whose if there are several.
func Accept(ctx context.Context, hub client.Client, name, agent string) error {
	return kube.Retry(func() error {
		cluster, err := FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		var requests []*certificatesv1.CertificateSigningRequest
		if !protocol.HasOwnAgent(cluster) || agent != "" {
			agent, requests, err = pendingRequests(ctx, hub, cluster, agent)
			if err != nil {
				return err
			}
		}
		err = kube.Patch(ctx, hub, cluster, func() {
			cluster.Spec.HubAcceptsClient = true
			if agent != "" {
				metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, agent)
			}
		})
		for _, request := range requests {
			protocol.Decide(request, certificatesv1.CertificateApproved, "BerthAccept", "approved with berth accept")
			if err == nil {
				err = hub.SubResource("approval").Update(ctx, request)
			}
		}
		return err
	})
}

func pendingRequests(ctx context.Context, hub client.Reader, cluster *clusterv1.ManagedCluster, agent string) (string, []*certificatesv1.CertificateSigningRequest, error) {
	var list certificatesv1.CertificateSigningRequestList
	if err := hub.List(ctx, &list, client.MatchingLabels{clusterv1.ClusterNameLabelKey: cluster.Name}); err != nil {
		return "", nil, err
	}
	byAgent := map[string][]*certificatesv1.CertificateSigningRequest{}
	for _, request := range kube.Pointers(list.Items) {
		if identity, _, err := protocol.ReadRequest(request); err == nil && protocol.Decision(request) == nil {
			byAgent[identity.Agent] = append(byAgent[identity.Agent], request)
		}
	}
	switch pinned, agents := cluster.Annotations[api.AgentAnnotation], slices.Sorted(maps.Keys(byAgent)); {
	case agent != "" && agent != pinned && byAgent[agent] == nil:
		return "", nil, fmt.Errorf("no agent %s has asked to be %s: see kubectl get csr", agent, cluster.Name)
	case agent != "" || len(agents) == 0:
	case len(agents) > 1 || pinned != "" && pinned != api.AnyAgent && pinned != agents[0]:
		return "", nil, fmt.Errorf("it is not clear which agent is %s: give one of %s with --agent", cluster.Name, strings.Join(agents, ", "))
	default:
		agent = agents[0]
	}
	return agent, byAgent[agent], nil
}

// Revoke returns when the cluster's rights are gone, whether or not the hub's controllers run.
func Revoke(ctx context.Context, hub client.Client, name string) error {
	return kube.Retry(func() error {
		cluster, err := FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		if err := kube.Patch(ctx, hub, cluster, func() { cluster.Spec.HubAcceptsClient = false }); err != nil {
			return err
		}
		granted := protocol.AccessOf(cluster)
		everywhere, registration, work := protocol.InheritedBindings(name)
		for _, binding := range []client.Object{granted.RoleBinding, granted.ClusterRoleBinding, everywhere, registration, work} {
			if err := hub.Delete(ctx, binding); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}
