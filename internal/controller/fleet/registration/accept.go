package registration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// ErrNoCluster is the error for a name that no ManagedCluster has.
var ErrNoCluster = errors.New("the hub has no cluster")

// FindCluster fails if the hub has no such cluster.
func FindCluster(ctx context.Context, hub client.Reader, name string) (*clusterv1.ManagedCluster, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
	if err != nil {
		return nil, err
	}
	if cluster == nil {
		return nil, fmt.Errorf("%w %s: berth status lists its clusters, and berth join adds one", ErrNoCluster, name)
	}
	return cluster, nil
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
			byAgent, err := pendingRequests(ctx, hub, name)
			if err != nil {
				return err
			}
			agent, err = chooseAgent(cluster, agent, slices.Sorted(maps.Keys(byAgent)))
			if err != nil {
				return err
			}
			requests = byAgent[agent]
		}
		err = kube.Patch(ctx, hub, cluster, func() {
			cluster.Spec.HubAcceptsClient = true
			if agent != "" {
				metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, agent)
			}
		})
		if err != nil {
			return err
		}
		for _, request := range requests {
			protocol.Decide(request, certificatesv1.CertificateApproved, "BerthAccept", "approved with berth accept", time.Now())
			if err := hub.SubResource("approval").Update(ctx, request); err != nil {
				return err
			}
		}
		return nil
	})
}

// pendingRequests returns a cluster's undecided certificate requests, by the agent that has made them.
func pendingRequests(ctx context.Context, hub client.Reader, name string) (map[string][]*certificatesv1.CertificateSigningRequest, error) {
	var list certificatesv1.CertificateSigningRequestList
	if err := hub.List(ctx, &list, client.MatchingLabels{clusterv1.ClusterNameLabelKey: name}); err != nil {
		return nil, err
	}
	byAgent := map[string][]*certificatesv1.CertificateSigningRequest{}
	for _, request := range kube.Pointers(list.Items) {
		if identity, _, err := protocol.ReadRequest(request); err == nil && protocol.Decision(request) == nil {
			byAgent[identity.Agent] = append(byAgent[identity.Agent], request)
		}
	}
	return byAgent, nil
}

// chooseAgent takes the agent that the user has named, if any, and those that have asked to be the cluster.
// It returns nothing if there is neither.
func chooseAgent(cluster *clusterv1.ManagedCluster, named string, asking []string) (string, error) {
	pinned := cluster.Annotations[api.AgentAnnotation]
	if named != "" {
		if named != pinned && !slices.Contains(asking, named) {
			return "", fmt.Errorf("no agent %s has asked to be %s: see kubectl get csr", named, cluster.Name)
		}
		return named, nil
	}
	if len(asking) == 0 {
		return "", nil
	}
	isAnotherPinned := pinned != "" && pinned != api.AnyAgent && pinned != asking[0]
	if len(asking) > 1 || isAnotherPinned {
		return "", fmt.Errorf("it is not clear which agent is %s: give one of %s with --agent", cluster.Name, strings.Join(asking, ", "))
	}
	return asking[0], nil
}
