package worktemplate

import (
	"fmt"
	"strings"
	"testing"

	workv1 "open-cluster-management.io/api/work/v1"
)

func TestRenderWithinATeamsNamespaces(t *testing.T) {
	manifest := func(kind, metadata string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": %q, "metadata": {%s}}`, kind, metadata)
	}
	for text, refusal := range map[string]string{
		manifest("ConfigMap", `"name": "c", "namespace": "shop"`):                         "",
		manifest("ConfigMap", `"name": "c", "namespace": "shop-${berth.cluster.name}"`):   "",
		manifest("ConfigMap", `"name": "c", "namespace": "${berth.cluster.name}"`):        "paris/c is in another namespace",
		manifest("Namespace", `"name": "shop"`):                                           "",
		manifest("Namespace", `"name": "blog"`):                                           "allows only shop, shop-paris",
		manifest("Namespace", `"name": "shop", "labels": {"pod-security": "privileged"}`): "is the administrator's",
	} {
		template, err := Parse(specOf(text), nil, false)
		if err != nil {
			t.Fatal(err)
		}
		rendered, err := template.RenderWithin(paris, "shop", []string{"shop", "shop-paris"})
		if (err != nil) != (refusal != "") || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s: got %v", text, err)
		}
		if spec, err := rendered.Spec(); err != nil || spec.Executor.Subject.ServiceAccount.Name != "team-shop" {
			t.Errorf("%s is applied as %+v: %v", text, spec.Executor, err)
		}
	}
}

func TestATeamCannotChooseItsExecutor(t *testing.T) {
	spec := specOf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "shop"}}`)
	spec.Executor = &workv1.ManifestWorkExecutor{}
	template, err := Parse(spec, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := template.RenderWithin(paris, "shop", []string{"shop"}); !strings.Contains(fmt.Sprint(err), "remove executor") {
		t.Errorf("got %v", err)
	}
}
