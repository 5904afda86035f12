package protocol

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
)

// RoleName is the name of the roles and bindings of an accepted cluster.
func RoleName(cluster string) string { return "berth:cluster:" + cluster }

// BootstrapRoleName is the name of the role and binding of the cluster's bootstrap token.
func BootstrapRoleName(cluster string) string { return "berth:join:" + cluster }

// Access is the roles and bindings of an accepted cluster's agent.
type Access struct {
	Role               *rbacv1.Role
	RoleBinding        *rbacv1.RoleBinding
	ClusterRole        *rbacv1.ClusterRole
	ClusterRoleBinding *rbacv1.ClusterRoleBinding
}

// InheritedBindings names the bindings by which Open Cluster Management's hub has let the cluster in. The last has a finalizer.
func InheritedBindings(cluster string) (clusterWide *rbacv1.ClusterRoleBinding, registration, work *rbacv1.RoleBinding) {
	name := "open-cluster-management:managedcluster:" + cluster
	clusterWide = &rbacv1.ClusterRoleBinding{ObjectMeta: ObjectMeta(cluster, "", name)}
	registration = &rbacv1.RoleBinding{ObjectMeta: ObjectMeta(cluster, cluster, name+":registration")}
	work = &rbacv1.RoleBinding{ObjectMeta: ObjectMeta(cluster, cluster, name+":work")}
	return clusterWide, registration, work
}

// ObjectMeta returns the metadata of an object on the hub that belongs to the cluster, and so is labelled with its name.
func ObjectMeta(cluster, namespace, name string) metav1.ObjectMeta {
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

// AccessOf returns the rights that the cluster's agent should have.
func AccessOf(cluster *clusterv1.ManagedCluster) Access {
	name := cluster.Name
	role := RoleName(name)
	subjects := agentSubjects(cluster)
	return Access{
		Role: &rbacv1.Role{ObjectMeta: ObjectMeta(name, name, role), Rules: namespaceRules(cluster)},
		RoleBinding: &rbacv1.RoleBinding{
			ObjectMeta: ObjectMeta(name, name, role),
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role},
		},
		ClusterRole: &rbacv1.ClusterRole{ObjectMeta: ObjectMeta(name, "", role), Rules: clusterRules(cluster)},
		ClusterRoleBinding: &rbacv1.ClusterRoleBinding{
			ObjectMeta: ObjectMeta(name, "", role),
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		},
	}
}

// agentSubjects names the one agent that the cluster records. It falls back on the cluster's group only if any agent is allowed,
// because that group includes the certificates of an earlier cluster of the same name.
func agentSubjects(cluster *clusterv1.ManagedCluster) []rbacv1.Subject {
	agent := cluster.Annotations[api.AgentAnnotation]
	switch agent {
	case "":
		return nil
	case api.AnyAgent:
		return []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: Group(cluster.Name)}}
	}
	identity := Identity{Cluster: cluster.Name, Agent: agent}
	return []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: identity.User()}}
}

func namespaceRules(cluster *clusterv1.ManagedCluster) []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule("coordination.k8s.io", "leases", LeaseName, "get", "update", "patch"),
		rule("berth.dev", "sitereports", cluster.Name, "create", "patch"),
		rule("", "serviceaccounts", BootstrapServiceAccount, "delete"),
	}
	if IsHeld(cluster) && !HasOwnAgent(cluster) {
		// Open Cluster Management's agent ignores a hold, but leaves everything as it is while it may not read its works.
		return rules
	}
	return append(rules,
		rule(workv1.GroupName, "manifestworks", "", "get", "list", "watch", "update", "patch"),
		rule(workv1.GroupName, "manifestworks/status", "", "update", "patch"))
}

func clusterRules(cluster *clusterv1.ManagedCluster) []rbacv1.PolicyRule {
	name := cluster.Name
	rules := append(RequestRules(name),
		rule(clusterv1.GroupName, "managedclusters", name, "get", "list", "watch"),
		rule(clusterv1.GroupName, "managedclusters/status", name, "update", "patch"),
		rule(rbacv1.GroupName, "clusterrolebindings", BootstrapRoleName(name), "delete"))
	if HasOwnAgent(cluster) {
		return rules
	}
	// Open Cluster Management's agent follows its requests through a watch of all, and publishes its address.
	return append(rules,
		rule("certificates.k8s.io", "certificatesigningrequests", "", "get", "list", "watch"),
		rule(clusterv1.GroupName, "managedclusters", name, "update", "patch"))
}
