package registration

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// Invite records the cluster on the hub, and puts a token in the credentials that can only ask for their certificate.
func (j Join) Invite(ctx context.Context, hub client.Client, credentials *agent.Credentials) (*clusterv1.ManagedCluster, error) {
	cluster, err := j.ensureCluster(ctx, hub, credentials.Agent)
	if err != nil {
		return nil, err
	}
	namespace := &corev1.Namespace{ObjectMeta: protocol.ObjectMeta(j.Name, "", j.Name)}
	if err := hub.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	account, err := recreateJoinAccount(ctx, hub, cluster)
	if err != nil {
		return nil, err
	}
	earlierRequest := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: protocol.RequestName(j.Name)}}
	if err := hub.Delete(ctx, earlierRequest); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(j.TokenLife.Seconds()))}}
	if err := hub.SubResource("token").Create(ctx, account, token); err != nil {
		return nil, err
	}
	credentials.Token = token.Status.Token
	return cluster, nil
}

func (j Join) ensureCluster(ctx context.Context, hub client.Client, agent string) (*clusterv1.ManagedCluster, error) {
	var cluster *clusterv1.ManagedCluster
	err := kube.Retry(func() error {
		cluster = &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: j.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub, cluster, func() error { return j.editCluster(cluster, agent) })
		return err
	})
	return cluster, err
}

func (j Join) editCluster(cluster *clusterv1.ManagedCluster, agent string) error {
	if err := checkFree(cluster, agent); err != nil {
		return err
	}
	if cluster.ResourceVersion == "" {
		// No Placement may choose it in the moment before the hub has seen it.
		cluster.Spec.Taints = []clusterv1.Taint{{
			Key:       clusterv1.ManagedClusterTaintUnreachable,
			Effect:    clusterv1.TaintEffectNoSelect,
			TimeAdded: metav1.Now(),
		}}
	}
	objectmeta.MergeLabels(cluster, j.Labels)
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, agent)
	if j.heldBy != "" {
		cluster.Annotations[api.RestoredAnnotation] = j.heldBy
	}
	if seconds := int32(j.Lease.Seconds()); seconds != 0 {
		cluster.Spec.LeaseDurationSeconds = seconds
	}
	return nil
}

// recreateJoinAccount makes the ServiceAccount of the bootstrap token anew, with its rights. That ends the tokens of an earlier try.
func recreateJoinAccount(ctx context.Context, hub client.Client, cluster *clusterv1.ManagedCluster) (*corev1.ServiceAccount, error) {
	name := cluster.Name
	roleName := protocol.BootstrapRoleName(name)
	account := &corev1.ServiceAccount{ObjectMeta: protocol.ObjectMeta(name, name, protocol.BootstrapServiceAccount)}
	role := &rbacv1.ClusterRole{ObjectMeta: protocol.ObjectMeta(name, "", roleName), Rules: protocol.RequestRules(name)}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: protocol.ObjectMeta(name, "", roleName),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: roleName},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: name, Name: protocol.BootstrapServiceAccount}},
	}
	for _, object := range []client.Object{account, role, binding} {
		if err := hub.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err := controllerutil.SetOwnerReference(cluster, object, kube.Scheme); err != nil {
			return nil, err
		}
		if err := hub.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	return account, nil
}
