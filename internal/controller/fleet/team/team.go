// Package team builds the objects that give a team its place on a hub.
package team

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// Team is what berth team create is told.
type Team struct {
	// Name is that of its namespace on the hub.
	Name string
	// Groups and Users may edit there, and Viewers are the groups that may look.
	Groups, Users, Viewers []string
	// PodSecurity is the level of that namespace. The default is that of members.
	PodSecurity string

	ClusterSets                   []string
	MemberNamespaces              []string
	MemberRole, MemberPodSecurity string
}

// Validate needs no hub.
func (t Team) Validate() error {
	for _, name := range append([]string{t.Name}, t.MemberNamespaces...) {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q cannot be a namespace: use at most 63 lower-case letters, digits and hyphens", name)
		}
		if strings.HasPrefix(name, "kube-") || name == api.AgentNamespace || name == "berth-system" {
			return fmt.Errorf("rights in the namespace %s would be rights over the whole cluster: choose another name", name)
		}
	}
	if !slices.Contains(api.PodSecurityLevels, t.MemberPodSecurity) {
		return fmt.Errorf("%q is no level of Pod Security: give one of %s", t.MemberPodSecurity, strings.Join(api.PodSecurityLevels, ", "))
	}
	if slices.Contains(slices.Concat(t.Groups, t.Users, t.Viewers, t.ClusterSets, []string{t.MemberRole}), "") {
		return fmt.Errorf("the team %s has a group, user, set or role with no name: give each flag a value", t.Name)
	}
	return nil
}

// Check compares the team with what the hub has, and takes over the level of a namespace that has one.
func (t *Team) Check(ctx context.Context, hub client.Reader) error {
	var clusters clusterv1.ManagedClusterList
	var clusterSets clusterv1beta2.ManagedClusterSetList
	// A hub may be without these kinds, and a team without sets does not need them.
	err := cmp.Or(hub.List(ctx, &clusters), hub.List(ctx, &clusterSets))
	if err != nil && (len(t.ClusterSets) > 0 || !meta.IsNoMatchError(err)) {
		return err
	}
	if slices.ContainsFunc(clusters.Items, func(cluster clusterv1.ManagedCluster) bool { return cluster.Name == t.Name }) {
		return fmt.Errorf("the namespace %s holds the works of the cluster of that name: choose another name for the team", t.Name)
	}
	var known []string
	for _, set := range clusterSets.Items {
		known = append(known, set.Name)
	}
	for _, name := range t.ClusterSets {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no ManagedClusterSet %q: the hub has %s", name, cmp.Or(humanize.List(known), "none"))
		}
	}
	namespace, err := kube.Find[corev1.Namespace](ctx, hub, "", t.Name)
	if namespace != nil {
		t.PodSecurity = namespace.Labels[api.PodSecurityLabel]
	}
	return err
}

// SharesWith lists the other namespaces of the hub that may use one of the team's member namespaces, in one of its sets.
func (t Team) SharesWith(ctx context.Context, hub client.Reader) ([]string, error) {
	if len(t.ClusterSets) == 0 {
		return nil, nil
	}
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	if err := hub.List(ctx, &bindings); err != nil {
		return nil, err
	}
	own := sets.New(t.memberNamespaces()...)
	others := sets.New[string]()
	for _, binding := range bindings.Items {
		isShared := own.HasAny(api.SplitNames(binding.Annotations[api.MemberNamespacesAnnotation])...)
		if isShared && binding.Namespace != t.Name && slices.Contains(t.ClusterSets, binding.Name) {
			others.Insert(binding.Namespace)
		}
	}
	return sets.List(others), nil
}

func (t Team) memberNamespaces() []string {
	if len(t.MemberNamespaces) == 0 {
		return []string{t.Name}
	}
	return t.MemberNamespaces
}

// Objects has the bindings of the sets before those of the roles, so that the team never has rights without their limits.
func (t Team) Objects() []client.Object {
	objects := []client.Object{&corev1.Namespace{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{
			Name:   t.Name,
			Labels: map[string]string{api.TeamLabel: t.Name, api.PodSecurityLabel: cmp.Or(t.PodSecurity, api.DefaultMemberPodSecurity)},
		},
	}}
	for _, set := range slices.Compact(slices.Sorted(slices.Values(t.ClusterSets))) {
		objects = append(objects, t.setBinding(set))
	}
	editors := append(subjects(rbacv1.GroupKind, t.Groups), subjects(rbacv1.UserKind, t.Users)...)
	if len(editors) == 0 {
		editors = subjects(rbacv1.GroupKind, []string{t.Name})
	}
	// The viewers' binding is there even if empty, so that running the command again can take them away.
	return append(objects, t.roleBinding("edit", editors), t.roleBinding("view", subjects(rbacv1.GroupKind, t.Viewers)))
}

func (t Team) setBinding(set string) *clusterv1beta2.ManagedClusterSetBinding {
	return &clusterv1beta2.ManagedClusterSetBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: clusterv1beta2.GroupVersion.String(), Kind: "ManagedClusterSetBinding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Name, Name: set, Annotations: map[string]string{
			api.MemberNamespacesAnnotation:  strings.Join(t.memberNamespaces(), ","),
			api.MemberRoleAnnotation:        t.MemberRole,
			api.MemberPodSecurityAnnotation: t.MemberPodSecurity,
		}},
		Spec: clusterv1beta2.ManagedClusterSetBindingSpec{ClusterSet: set},
	}
}

func (t Team) roleBinding(role string, who []rbacv1.Subject) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Name, Name: "team-" + role},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   who,
	}
}

func subjects(kind string, names []string) []rbacv1.Subject {
	var all []rbacv1.Subject
	for _, name := range names {
		all = append(all, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name})
	}
	return all
}
