package health

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/api/crds"
)

func objectOf(t *testing.T, kind, rest string) (object *unstructured.Unstructured) {
	t.Helper()
	version, kind, _ := strings.Cut(kind, " ")
	content := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {generation: 2}, %s}", version, kind, rest)
	if err := yaml.Unmarshal(content, &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestReadiness(t *testing.T) {
	const deployment, statefulSet, broker = "apps/v1 Deployment", "apps/v1 StatefulSet", "rabbitmq.com/v1beta1 RabbitmqCluster"
	const two = "spec: {replicas: 2}, status: {observedGeneration: 2, "
	for _, c := range []struct{ kind, object, want string }{
		{deployment, two + "replicas: 2, updatedReplicas: 2, availableReplicas: 2}", "ready"},
		{
			deployment,
			"status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}",
			"its controller has not caught up with it",
		},
		{deployment, two + "replicas: 3, updatedReplicas: 2, availableReplicas: 2}", "1 old replicas have yet to stop"},
		{deployment, two + "replicas: 2, updatedReplicas: 2, availableReplicas: 1}", "1 of 2 replicas are available"},
		{deployment, two + "conditions: [{reason: ProgressDeadlineExceeded, message: late}]}", "failed: late"},
		{statefulSet, two + "updatedReplicas: 1, availableReplicas: 2}", "1 of 2 replicas are updated"},
		{
			statefulSet,
			"spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}, " +
				"status: {observedGeneration: 2, updatedReplicas: 1, availableReplicas: 2}",
			"ready",
		},
		{
			"apps/v1 DaemonSet",
			"status: {observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}",
			"1 of 2 pods are available",
		},
		{"batch/v1 Job", "status: {conditions: [{type: Failed, status: 'True', message: gave up}]}", "failed: gave up"},
		{"v1 Pod", "status: {phase: Succeeded}", "ready"},
		{broker, "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", "it is not yet Ready"},
		{
			broker,
			"status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}, {type: AllReplicasReady, status: 'True'}]}",
			"it is not yet Ready",
		},
		{broker, "status: {conditions: [{type: AllReplicasReady, status: 'True'}]}", "ready"},
	} {
		state, known := readinessOf(objectOf(t, c.kind, c.object))
		got := state.message
		if state.failed {
			got = "failed: " + got
		} else if got == "" && known {
			got = "ready"
		}
		if got != c.want {
			t.Errorf("%s with %s: got %q, want %q", c.kind, c.object, got, c.want)
		}
	}
}

func TestHasConflict(t *testing.T) {
	for _, c := range []struct {
		kind, condition string
		want            bool
	}{
		{"k8gb.io/v1beta1 Gslb", "type: Ready, reason: HostTaken", true},
		{"k8gb.io/v1beta1 Gslb", "type: Ready, reason: HostTaken, observedGeneration: 1", false},
		{"k8gb.io/v1beta1 Gslb", "type: Ready, reason: Unhealthy", false},
		{"rabbitmq.com/v1beta1 Policy", "type: Declared, reason: Conflict", true},
		{"example.com/v1 Widget", "type: Ready, reason: Conflict", false},
	} {
		if got := HasConflict(objectOf(t, c.kind, "status: {conditions: [{"+c.condition+"}]}")); got != c.want {
			t.Errorf("%s with %s: %t", c.kind, c.condition, got)
		}
	}
}

func TestEveryOwnKindThatShowsReadinessIsChecked(t *testing.T) {
	definitions, err := crds.All()
	if err != nil {
		t.Fatal(err)
	}
	for _, definition := range definitions {
		spec := definition.Spec
		showsReady := slices.ContainsFunc(spec.Versions[0].AdditionalPrinterColumns, func(c apiextensionsv1.CustomResourceColumnDefinition) bool {
			return strings.Contains(c.JSONPath, `type=="Ready"`)
		})
		if showsReady != slices.Contains(ownKinds[spec.Group], spec.Names.Kind) {
			t.Errorf("ownKinds is wrong about %s", definition.Name)
		}
	}
}

func TestConditionRules(t *testing.T) {
	object := objectOf(t, "example.com/v1 Toy", "status: {count: 2, conditions: [{type: A}]}")
	for _, c := range []struct{ rule, want string }{
		{
			"condition: A, type: CEL, celExpressions: [hasConditions(object.status), object.status.count == 2]",
			"A True ConditionRuleEvaluated it is A",
		},
		{"condition: A, type: CEL, celExpressions: ['true', 'false'], message: mine", "A False ConditionRuleEvaluated mine"},
		{"condition: A, type: CEL, celExpressions: [object.status.count]", "A False ConditionRuleExpressionError"},
		{"condition: A, type: CEL, celExpressions: ['1 +']", "A False ConditionRuleInvalid"},
		{"condition: Progressing, type: CEL, celExpressions: [object.absent]", "Progressing Unknown ConditionRuleExpressionError"},
		{"condition: Applied, type: CEL, celExpressions: ['true']", "ConditionRulesValid False ConditionRuleInvalid"},
		{"condition: Complete, type: WellKnownConditions", "Complete False ConditionRuleInvalid"},
		{"condition: not a type, type: CEL, celExpressions: ['true']", "ConditionRulesValid False ConditionRuleInvalid"},
	} {
		var rules []workv1.ConditionRule
		if err := yaml.UnmarshalStrict([]byte("[{"+c.rule+"}]"), &rules); err != nil {
			t.Fatal(err)
		}
		condition := Conditions(t.Context(), object, rules)[0]
		if got := fmt.Sprintln(condition.Type, condition.Status, condition.Reason, condition.Message); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s gives %s", c.rule, got)
		}
	}
}

func TestFeedback(t *testing.T) {
	object := objectOf(t, "example.com/v1 Toy", "status: {flag: true, list: [{a: 1}, {a: 2}], long: ["+strings.Repeat("x", maxRawValue)+"]}")
	for path, want := range map[string]string{
		".status.flag": `"boolean":true`, ".status.list[*].a": `"jsonRaw":"[1,2]"`, ".status.absent": "NoStatusFeedbackSynced",
		".status.long": "is over 1024 characters", ".status[": "StatusFeedbackSyncFailed",
	} {
		rule := workv1.FeedbackRule{Type: workv1.JSONPathsType, JsonPaths: []workv1.JsonPath{{Name: "v", Path: path}}}
		values, condition := Feedback(object, []workv1.FeedbackRule{rule})
		content, _ := json.Marshal(values)
		if got := string(content) + condition.Reason + condition.Message; !strings.Contains(got, want) {
			t.Errorf("%s gives %s", path, got)
		}
	}
}

func TestFeedbackRefusesAPathForAnotherVersion(t *testing.T) {
	object := objectOf(t, "example.com/v1 Toy", "status: {flag: true}")
	rule := workv1.FeedbackRule{Type: workv1.JSONPathsType, JsonPaths: []workv1.JsonPath{{Name: "v", Version: "v2", Path: ".status.flag"}}}
	values, condition := Feedback(object, []workv1.FeedbackRule{rule})
	if len(values) > 0 || condition.Reason != "StatusFeedbackSyncFailed" {
		t.Errorf("got %v and %v", values, condition)
	}
}
