// Package registration carries out the commands that change who belongs to a fleet: berth join, accept, revoke, leave and kubeconfig.
package registration

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

var errNoHub = errors.New("the server of --hub is no hub: start berth up, or run berth install there")

// Join is one cluster on its way into a fleet.
type Join struct {
	Name string
	// Server, ServerName and Authority are how the member reaches the hub.
	Server, ServerName, Authority string
	Labels                        map[string]string
	// Lease is zero to leave the period as it is.
	Lease, TokenLife time.Duration

	// heldBy is the UID of a restore that has lost the cluster.
	heldBy string
}

// Prepare returns the member's credentials, with no token yet, and changes nothing. It fails if the member or the name is another's.
func (j Join) Prepare(ctx context.Context, hub, member client.Reader) (agent.Credentials, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", j.Name)
	if meta.IsNoMatchError(err) {
		return agent.Credentials{}, errNoHub
	}
	if err != nil {
		return agent.Credentials{}, err
	}
	if err := checkNamespaceFree(ctx, hub, j.Name); err != nil {
		return agent.Credentials{}, err
	}
	credentials, err := agent.Load(ctx, member)
	// A hub that names this very agent has been imported from the member's, and takes its place.
	isSameHub := credentials.Server == j.Server || credentials.Authority == j.Authority
	isImported := !isSameHub && cluster != nil && cluster.Annotations[api.AgentAnnotation] == credentials.Agent
	switch {
	case errors.Is(err, agent.ErrNotJoined):
		credentials.Cluster = j.Name
		credentials.HubHash = fmt.Sprintf("%x", sha256.Sum256([]byte(j.Server)))
		err = credentials.NewIdentity()
	case err == nil && (credentials.Cluster != j.Name || !isSameHub && !isImported):
		err = fmt.Errorf("this cluster is already %s of the hub %s: run berth leave first", credentials.Cluster, credentials.Server)
	case err == nil && isImported:
		err = checkWorksImported(ctx, hub, member, credentials)
	}
	credentials.Server = j.Server
	credentials.ServerName = j.ServerName
	credentials.Authority = j.Authority
	if err != nil {
		return credentials, err
	}
	if cluster == nil {
		return credentials, nil
	}
	return credentials, checkFree(cluster, credentials.Agent)
}

// checkNamespaceFree keeps a cluster's lease, token and keys out of a namespace in which a team has rights.
func checkNamespaceFree(ctx context.Context, hub client.Reader, name string) error {
	namespace, err := kube.Find[corev1.Namespace](ctx, hub, "", name)
	if namespace != nil && namespace.Labels[api.TeamLabel] != "" {
		return fmt.Errorf("%s is the namespace of a team, and a cluster needs one of its own: choose another name", name)
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// checkFree fails unless the agent may become the one of that cluster.
func checkFree(cluster *clusterv1.ManagedCluster, agent string) error {
	pinned := cluster.Annotations[api.AgentAnnotation]
	hasAgent := pinned != "" || meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
	switch {
	case cluster.DeletionTimestamp != nil:
		return fmt.Errorf("the cluster %s is being deleted from the hub: join when it is gone", cluster.Name)
	case api.IsInventoryOnly(cluster):
		return fmt.Errorf("the hub has %s as a plain record: remove its annotation %s first", cluster.Name, api.InventoryOnlyAnnotation)
	case hasAgent && pinned != agent && cluster.Spec.HubAcceptsClient:
		return fmt.Errorf("another cluster has joined as %s: choose another name, or run berth revoke %[1]s first to replace it", cluster.Name)
	}
	return nil
}

// checkWorksImported fails if an import has left out one of the member's works, since the agent would evict that one's objects.
func checkWorksImported(ctx context.Context, hub, member client.Reader, credentials agent.Credentials) error {
	var records workv1.AppliedManifestWorkList
	if err := member.List(ctx, &records); err != nil {
		return err
	}
	for _, record := range kube.Pointers(records.Items) {
		if !workload.HubHash(credentials.HubHash).HasRecord(record) {
			continue
		}
		name := record.Spec.ManifestWorkName
		work, err := kube.Find[workv1.ManifestWork](ctx, hub, credentials.Cluster, name)
		if err != nil {
			return err
		}
		if work == nil {
			return fmt.Errorf("the hub lacks the work %s/%s, whose objects would be deleted: "+
				"import the works first, or run berth leave, which keeps them", credentials.Cluster, name)
		}
	}
	return nil
}
