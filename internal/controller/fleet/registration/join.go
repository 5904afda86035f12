// Package registration does what people do to the fleet: join a cluster, accept or revoke it, and get a certificate.
package registration

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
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
	} else if err != nil {
		return agent.Credentials{}, err
	}
	credentials, err := agent.Load(ctx, member)
	// A hub that names this very agent has been imported from the member's, and takes its place.
	isSameHub := credentials.Server == j.Server || credentials.Authority == j.Authority
	isImported := !isSameHub && cluster != nil && cluster.Annotations[api.AgentAnnotation] == credentials.Agent
	switch {
	case errors.Is(err, agent.ErrNotJoined):
		credentials.Cluster, credentials.HubHash = j.Name, fmt.Sprintf("%x", sha256.Sum256([]byte(j.Server)))
		err = credentials.NewIdentity()
	case err == nil && (credentials.Cluster != j.Name || !isSameHub && !isImported):
		err = fmt.Errorf("this cluster is already %s of the hub %s: run berth leave first", credentials.Cluster, credentials.Server)
	case err == nil && isImported:
		err = checkWorksImported(ctx, hub, member, credentials)
	}
	credentials.Server, credentials.ServerName, credentials.Authority = j.Server, j.ServerName, j.Authority
	if err != nil || cluster == nil {
		return credentials, err
	}
	return credentials, checkFree(cluster, credentials.Agent)
}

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

// Invite records the cluster on the hub, and puts a token in the credentials that can only ask for their certificate.
func (j Join) Invite(ctx context.Context, hub client.Client, credentials *agent.Credentials) (*clusterv1.ManagedCluster, error) {
	cluster, err := j.record(ctx, hub, credentials.Agent)
	if err != nil {
		return nil, err
	}
	name := protocol.JoinRoleName(j.Name)
	account := &corev1.ServiceAccount{ObjectMeta: protocol.Metadata(j.Name, j.Name, protocol.JoinAccount)}
	if err := client.IgnoreAlreadyExists(hub.Create(ctx, &corev1.Namespace{ObjectMeta: protocol.Metadata(j.Name, "", j.Name)})); err != nil {
		return nil, err
	}
	// Making them anew ends the tokens and the request of an earlier try.
	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: protocol.RequestName(j.Name)}}
	for _, object := range []client.Object{
		account,
		&rbacv1.ClusterRole{ObjectMeta: protocol.Metadata(j.Name, "", name), Rules: protocol.RequestRules(j.Name)},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: protocol.Metadata(j.Name, "", name), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: j.Name, Name: protocol.JoinAccount}},
		},
	} {
		err := cmp.Or(client.IgnoreNotFound(hub.Delete(ctx, object)), controllerutil.SetOwnerReference(cluster, object, kube.Scheme))
		if err := cmp.Or(err, hub.Create(ctx, object)); err != nil {
			return nil, err
		}
	}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(j.TokenLife.Seconds()))}}
	err = cmp.Or(client.IgnoreNotFound(hub.Delete(ctx, request)), hub.SubResource("token").Create(ctx, account, token))
	credentials.Token = token.Status.Token
	return cluster, err
}

func (j Join) record(ctx context.Context, hub client.Client, agent string) (cluster *clusterv1.ManagedCluster, _ error) {
	err := kube.Retry(func() error {
		cluster = &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: j.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub, cluster, func() error {
			if err := checkFree(cluster, agent); err != nil {
				return err
			}
			if cluster.ResourceVersion == "" {
				// No Placement may choose it in the moment before the hub has seen it.
				cluster.Spec.Taints = []clusterv1.Taint{{Key: clusterv1.ManagedClusterTaintUnreachable, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.Now()}}
			}
			objectmeta.MergeLabels(cluster, j.Labels)
			metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, agent)
			if j.heldBy != "" {
				cluster.Annotations[api.RestoredAnnotation] = j.heldBy
			}
			cluster.Spec.LeaseDurationSeconds = cmp.Or(int32(j.Lease.Seconds()), cluster.Spec.LeaseDurationSeconds)
			return nil
		})
		return err
	})
	return cluster, err
}

// checkWorksImported keeps the agent from taking the works that an import left out for deleted, and evicting their objects.
func checkWorksImported(ctx context.Context, hub, member client.Reader, credentials agent.Credentials) error {
	var records workv1.AppliedManifestWorkList
	if err := member.List(ctx, &records); err != nil {
		return err
	}
	for _, record := range records.Items {
		name := record.Spec.ManifestWorkName
		if record.Name != credentials.HubHash+"-"+name {
			continue
		}
		if work, err := kube.Find[workv1.ManifestWork](ctx, hub, credentials.Cluster, name); work == nil {
			return cmp.Or(err, fmt.Errorf("the hub lacks the work %s/%s, whose objects would be deleted: import the works first, or run berth leave, which keeps them", credentials.Cluster, name))
		}
	}
	return nil
}
