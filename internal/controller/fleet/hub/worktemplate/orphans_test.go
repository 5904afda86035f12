package worktemplate

import (
	"fmt"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
)

func TestDataIsOrphanedForAnAgentThatWouldDeleteIt(t *testing.T) {
	const orphaned = "[namespaces//shop persistentvolumeclaims/shop/uploads]"
	for _, c := range []struct {
		name, agent string
		deletesData bool
		policy      workv1.DeletePropagationPolicyType
		want        string
	}{
		{name: "another agent", want: orphaned},
		{name: "berth's agent", agent: "berth-1", want: "[]"},
		{name: "a set that deletes data", deletesData: true, want: "[]"},
		{name: "a set that orphans everything", policy: workv1.DeletePropagationPolicyTypeOrphan, want: "[]"},
	} {
		spec := specOf(
			`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop"}}`,
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"shop","name":"settings"}}`,
			`{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"namespace":"shop","name":"uploads"}}`)
		spec.DeleteOption = &workv1.DeleteOption{PropagationPolicy: c.policy}
		template, err := Parse(spec, nil, c.deletesData)
		if err != nil {
			t.Fatal(err)
		}
		rendered, err := template.Render(&metav1.ObjectMeta{Annotations: map[string]string{api.AgentAnnotation: c.agent}})
		if err != nil {
			t.Fatal(err)
		}
		result, err := rendered.Spec()
		if err != nil {
			t.Fatal(err)
		}
		var rules []string
		if selective := result.DeleteOption.SelectivelyOrphan; selective != nil {
			for _, rule := range selective.OrphaningRules {
				rules = append(rules, rule.Resource+"/"+rule.Namespace+"/"+rule.Name)
			}
		}
		if got := fmt.Sprint(rules); got != c.want {
			t.Errorf("%s: the rules are %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOrphanedDataJoinsTheOwnersRules(t *testing.T) {
	orphaning := func(rules ...workv1.OrphaningRule) *workv1.DeleteOption {
		return &workv1.DeleteOption{
			PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan,
			SelectivelyOrphan: &workv1.SelectivelyOrphan{OrphaningRules: rules},
		}
	}
	own := workv1.OrphaningRule{Resource: "secrets", Namespace: "shop", Name: "keys"}
	queue := workv1.OrphaningRule{Group: "rabbitmq.com", Resource: "queues", Namespace: "shop", Name: "orders"}
	for name, c := range map[string]struct{ given, want *workv1.DeleteOption }{
		"no option":  {nil, orphaning(queue)},
		"foreground": {&workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeForeground}, orphaning(queue)},
		"a rule":     {orphaning(own), orphaning(own, queue)},
	} {
		spec := specOf(`{"apiVersion":"rabbitmq.com/v1beta1","kind":"Queue","metadata":{"namespace":"shop","name":"orders"}}`)
		spec.DeleteOption = c.given
		if err := orphanData(spec); err != nil || !reflect.DeepEqual(spec.DeleteOption, c.want) {
			t.Errorf("%s: got %+v, %v", name, spec.DeleteOption, err)
		}
	}
}
