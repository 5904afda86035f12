package protocol

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
)

// RoleName is that of the roles and bindings of an accepted cluster.
func RoleName(cluster string) string { return "berth:cluster:" + cluster }

// JoinRoleName is that of the role and binding of the cluster's bootstrap token.
func JoinRoleName(cluster string) string { return "berth:join:" + cluster }

// Access is all that lets an accepted cluster's agent in.
type Access struct {
	Role               *rbacv1.Role
	RoleBinding        *rbacv1.RoleBinding
	ClusterRole        *rbacv1.ClusterRole
	ClusterRoleBinding *rbacv1.ClusterRoleBinding
}

// InheritedBindings are those by which Open Cluster Management's hub has let the cluster in. The last has a finalizer.
func InheritedBindings(cluster string) (everywhere *rbacv1.ClusterRoleBinding, registration, work *rbacv1.RoleBinding) {
	name := "open-cluster-management:managedcluster:" + cluster
	return &rbacv1.ClusterRoleBinding{ObjectMeta: Metadata(cluster, "", name)},
		&rbacv1.RoleBinding{ObjectMeta: Metadata(cluster, cluster, name+":registration")}, &rbacv1.RoleBinding{ObjectMeta: Metadata(cluster, cluster, name+":work")}
}

// Metadata is for an object on the hub that belongs to the cluster.
func Metadata(cluster, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabelKey: cluster}}
}

func rule(group, resource, name string, verbs ...string) rbacv1.PolicyRule {
	r := rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	if name != "" {
		r.ResourceNames = []string{name}
	}
	return r
}

// RequestRules let berth's agent ask for its certificate, and read no other's request.
func RequestRules(cluster string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule("certificates.k8s.io", "certificatesigningrequests", "", "create"),
		rule("certificates.k8s.io", "certificatesigningrequests", RequestName(cluster), "get", "delete"),
	}
}

// AccessOf binds the one agent that the cluster names, if it does. A group would take in the certificates of an earlier cluster of that name.
func AccessOf(cluster *clusterv1.ManagedCluster) Access {
	name, role := cluster.Name, RoleName(cluster.Name)
	var subjects []rbacv1.Subject
	if agent := cluster.Annotations[api.AgentAnnotation]; agent == api.AnyAgent {
		subjects = []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: Group(name)}}
	} else if agent != "" {
		subjects = []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: Identity{name, agent}.User()}}
	}
	inNamespace := []rbacv1.PolicyRule{
		rule("coordination.k8s.io", "leases", LeaseName, "get", "update", "patch"),
		rule("berth.dev", "sitereports", name, "create", "patch"),
		rule("", "serviceaccounts", JoinAccount, "delete"),
	}
	// Open Cluster Management's agent knows no hold, but leaves everything as it is while it may not read its works.
	if HasOwnAgent(cluster) || !IsHeld(cluster) {
		inNamespace = append(inNamespace,
			rule(workv1.GroupName, "manifestworks", "", "get", "list", "watch", "update", "patch"),
			rule(workv1.GroupName, "manifestworks/status", "", "update", "patch"))
	}
	everywhere := append(RequestRules(name),
		rule(clusterv1.GroupName, "managedclusters", name, "get", "list", "watch"),
		rule(clusterv1.GroupName, "managedclusters/status", name, "update", "patch"),
		rule(rbacv1.GroupName, "clusterrolebindings", JoinRoleName(name), "delete"))
	if !HasOwnAgent(cluster) {
		// Open Cluster Management's agent follows its requests through a watch of all, and publishes its address.
		everywhere = append(everywhere,
			rule("certificates.k8s.io", "certificatesigningrequests", "", "get", "list", "watch"),
			rule(clusterv1.GroupName, "managedclusters", name, "update", "patch"))
	}
	return Access{
		&rbacv1.Role{ObjectMeta: Metadata(name, name, role), Rules: inNamespace},
		&rbacv1.RoleBinding{
			ObjectMeta: Metadata(name, name, role), Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role},
		},
		&rbacv1.ClusterRole{ObjectMeta: Metadata(name, "", role), Rules: everywhere},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: Metadata(name, "", role), Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		},
	}
}
