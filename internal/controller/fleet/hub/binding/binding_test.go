package binding

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/api"
)

func TestLimitJoinsThoseOfTheBindings(t *testing.T) {
	type annotations = map[string]string
	const namespaces, role, level = api.MemberNamespacesAnnotation, api.MemberRoleAnnotation, api.MemberPodSecurityAnnotation
	for want, each := range map[string][]annotations{
		"no limit":                               {nil},
		"":                                       {{namespaces: ""}},
		"a [admin] baseline; b [admin] baseline": {{namespaces: "b, a"}},
		"a [admin] baseline":                     {nil, {namespaces: "a"}, nil},
		"a [admin view] restricted":              {{namespaces: "a", level: "restricted"}, {namespaces: "a", role: "view"}},
		"a [edit] privileged; b [admin] baseline": {{namespaces: "a", role: "edit", level: "privileged"}, {namespaces: "b"}},
	} {
		var bindings Bindings
		for _, given := range each {
			bindings = append(bindings, Bound{Binding: &clusterv1beta2.ManagedClusterSetBinding{ObjectMeta: metav1.ObjectMeta{Annotations: given}}})
		}
		limit := bindings.Limit()
		var parts []string
		for _, name := range limit.Namespaces() {
			parts = append(parts, fmt.Sprintf("%s %s %s", name, sets.List(limit[name].Roles), limit[name].PodSecurity))
		}
		if limit == nil {
			parts = []string{"no limit"}
		}
		if got := strings.Join(parts, "; "); got != want {
			t.Errorf("%v: got %q, want %q", each, got, want)
		}
	}
}
