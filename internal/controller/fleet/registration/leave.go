package registration

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/remover"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

// Detach stops the member's agent and releases what it has applied. It needs no hub, and may be repeated.
// It returns the agent's last credentials, and how many objects the member keeps.
func Detach(ctx context.Context, config *rest.Config, c client.Client) (agent.Credentials, int, error) {
	credentials, err := agent.BeginLeave(ctx, c)
	if err != nil {
		return credentials, 0, err
	}
	stopped := time.After(agent.StopsWithin)
	if err := undeploy(ctx, c); err != nil {
		return credentials, 0, err
	}
	// An agent may also run outside the cluster, and would annotate the objects again.
	select {
	case <-stopped:
	case <-ctx.Done():
		return credentials, 0, ctx.Err()
	}
	if err := forgetPeerKeys(ctx, c); err != nil {
		return credentials, 0, err
	}
	memberClient, err := member.NewClient(c, config)
	if err != nil {
		return credentials, 0, err
	}
	kept, err := remover.ReleaseAll(ctx, memberClient, workload.HubHash(credentials.HubHash))
	return credentials, kept, err
}

// forgetPeerKeys has the DNS server ask its peers for no signature, since the hub now tells them to forget this site's key.
// It keeps its own key, for those that have yet to hear of that.
func forgetPeerKeys(ctx context.Context, c client.Client) error {
	secret, err := kube.Find[corev1.Secret](ctx, c, api.AgentNamespace, api.PeerKeysSecret)
	if err != nil || secret == nil {
		return err
	}
	return kube.Patch(ctx, c, secret, func() { delete(secret.Data, api.PeerPublicKeys) })
}

// IsHubOf reports whether the hub has the member. It fails if the hub's cluster of that name is another.
func IsHubOf(ctx context.Context, hub client.Reader, credentials agent.Credentials) (bool, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", credentials.Cluster)
	if meta.IsNoMatchError(err) {
		return false, errNoHub
	}
	if err != nil {
		return false, err
	}
	if cluster == nil {
		return false, nil
	}
	pinned := cluster.Annotations[api.AgentAnnotation]
	left := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft)
	hasJustLeft := pinned == "" && left != nil && strings.Contains(left.Message, credentials.Agent)
	if pinned == credentials.Agent || hasJustLeft {
		return true, nil
	}
	return false, fmt.Errorf("the cluster %s of --hub is another than this one, whose hub is %s: give that hub, or leave --hub out",
		cluster.Name, credentials.Server)
}

// Deregister deletes a cluster and its works from the hub. It is revoked first, so that the hub waits for no agent.
func Deregister(ctx context.Context, hub client.Client, name string, timeout time.Duration) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
	if err != nil {
		return err
	}
	if cluster == nil {
		return nil
	}
	if err := Revoke(ctx, hub, name); err != nil {
		return err
	}
	if err := hub.Delete(ctx, cluster, client.Preconditions{UID: &cluster.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
		return cluster == nil, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is revoked and deleted on the hub, whose fleet controller has yet to let it go", name)
	}
	return err
}
