package teamaccess

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// workName ends in a word, where the name of a set's work ends in a digest.
func workName(team string) string { return team + ".team-access" }

// specFor has the member's namespaces, and in each the bindings of the team's account.
func specFor(team string, limit binding.Limit) workv1.ManifestWorkSpec {
	spec := workv1.ManifestWorkSpec{
		// A namespace may have been there before, and has the team's data.
		DeleteOption: &workv1.DeleteOption{
			PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan,
			SelectivelyOrphan: &workv1.SelectivelyOrphan{OrphaningRules: []workv1.OrphaningRule{}},
		},
	}
	account := protocol.TeamAccount(team)
	roles := sets.New[string]()
	for _, name := range limit.Namespaces() {
		access := limit[name]
		roles = roles.Union(access.Roles)
		id := workv1.ResourceIdentifier{Resource: "namespaces", Name: name}
		rules := &spec.DeleteOption.SelectivelyOrphan.OrphaningRules
		*rules = append(*rules, workv1.OrphaningRule(id))
		// With no force, a level that the member's administrator has set stays, and the work reports the conflict.
		spec.ManifestConfigs = append(spec.ManifestConfigs, workv1.ManifestConfigOption{
			ResourceIdentifier: id,
			UpdateStrategy:     &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeServerSideApply},
		})
		addManifest(&spec, &corev1.Namespace{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.PodSecurityLabel: access.PodSecurity}},
		})
		for _, role := range sets.List(access.Roles) {
			addManifest(&spec, &rbacv1.RoleBinding{
				TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
				ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "berth:team:" + team + ":" + role},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
			})
		}
	}
	// Kubernetes binds a role that does not exist, so the work watches for each, and is not ready after a typo.
	for _, role := range sets.List(roles) {
		spec.ManifestConfigs = append(spec.ManifestConfigs, workv1.ManifestConfigOption{
			ResourceIdentifier: workv1.ResourceIdentifier{Group: rbacv1.GroupName, Resource: "clusterroles", Name: role},
			UpdateStrategy:     &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeReadOnly},
		})
		addManifest(&spec, &rbacv1.ClusterRole{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
			ObjectMeta: metav1.ObjectMeta{Name: role},
		})
	}
	return spec
}

func addManifest(spec *workv1.ManifestWorkSpec, object runtime.Object) {
	// The API's types always encode.
	content, _ := json.Marshal(object)
	spec.Workload.Manifests = append(spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: content}})
}
