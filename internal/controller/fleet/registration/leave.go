package registration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/agent/manifestwork"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/kube"
)

// Detach stops the member's agent and lets go of what it has applied. It needs no hub, and may be repeated.
func Detach(ctx context.Context, config *rest.Config, member client.Client) (_ agent.Credentials, kept int, _ error) {
	credentials, err := agent.TakeAway(ctx, member)
	if err != nil {
		return credentials, 0, err
	}
	stopped := time.After(agent.StopsWithin)
	documents, err := manifest.Parse("the agent's manifests", []byte(agentManifests))
	if err != nil {
		return credentials, 0, err
	}
	for _, document := range slices.Backward(documents) {
		if err := member.Delete(ctx, document.Unstructured, client.PropagationPolicy(metav1.DeletePropagationBackground)); client.IgnoreNotFound(err) != nil {
			return credentials, 0, err
		}
	}
	// An agent may also run outside the cluster, and would mark the objects again.
	select {
	case <-stopped:
	case <-ctx.Done():
		return credentials, 0, ctx.Err()
	}
	kept, err = manifestwork.Abandon(ctx, manifestwork.Options{HubHash: credentials.HubHash, Member: member, MemberConfig: config})
	return credentials, kept, err
}

// IsHubOf reports whether the hub has the member. It fails if the hub's cluster of that name is another.
func IsHubOf(ctx context.Context, hub client.Reader, credentials agent.Credentials) (bool, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", credentials.Cluster)
	if meta.IsNoMatchError(err) {
		return false, errNoHub
	} else if cluster == nil {
		return false, err
	}
	left := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft)
	if pinned := cluster.Annotations[api.AgentAnnotation]; pinned == credentials.Agent || pinned == "" && left != nil && strings.Contains(left.Message, credentials.Agent) {
		return true, nil
	}
	return false, fmt.Errorf("the cluster %s of --hub is another than this one, whose hub is %s: give that hub, or leave --hub out", cluster.Name, credentials.Server)
}

// Deregister deletes a cluster and its works from the hub. It is revoked first, so that the hub waits for no agent.
func Deregister(ctx context.Context, hub client.Client, name string, patience time.Duration) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
	if cluster == nil {
		return err
	}
	if err := Revoke(ctx, hub, name); err != nil {
		return err
	}
	if err := hub.Delete(ctx, cluster, client.Preconditions{UID: &cluster.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", name)
		return cluster == nil, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is revoked and deleted on the hub, whose fleet controller has yet to let it go", name)
	}
	return err
}
