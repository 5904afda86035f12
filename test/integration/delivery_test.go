package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

type texts = map[string]string

func setStatus[T any, P kube.Object[T]](f *fixture, name string, change func(P)) {
	f.Helper()
	f.Eventually(func() error {
		object := harness.Await(f, name, func(P) error { return nil })
		return kube.UpdateStatus(f.Context(), f.Hub.Client, object, func() { change(object) })
	})
}

func TestWorkIsAppliedRepairedPrunedAndRemoved(t *testing.T) {
	c := deliveryFixture(t)
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID}, stringData: {%s}}"
	c.send("w", "", mapManifest("a", "x: one, z: two"), mapManifest("b", ""), fmt.Sprintf(secret, "old: a, kept: b"))
	work := c.await("w", workReady)
	c.onMember.Must(hasCondition(work, work.Status.Conditions, "Available=True/ResourcesAvailable"),
		harness.Equal("resource", work.Status.ResourceStatus.Manifests[1].ResourceMeta,
			workv1.ManifestResourceMeta{
				Ordinal:   1,
				Version:   "v1",
				Kind:      "ConfigMap",
				Resource:  "configmaps",
				Namespace: c.onMember.Namespace,
				Name:      "b",
			}))

	harness.Edit(c.onMember, "a", func(m *corev1.ConfigMap) { m.Data = texts{"x": "drifted", "extra": "key"} })
	c.onMember.awaitData("a", texts{"x": "one", "z": "two"})
	harness.Remove[corev1.ConfigMap](c.onMember, "b")
	c.onMember.awaitData("b", nil)

	c.send("w", "", mapManifest("a", "x: three"), fmt.Sprintf(secret, "kept: b"))
	c.await("w", workApplied)
	c.onMember.Must(
		harness.Equal("objects", c.onMember.configMaps(), []string{"a"}),
		harness.Equal("data", harness.Find[corev1.ConfigMap](c.onMember, "a").Data, texts{"x": "three"}),
		harness.Equal("secret", harness.Find[corev1.Secret](c.onMember, "s").Data, map[string][]byte{"kept": []byte("b")}),
	)

	harness.Edit(c.onMember, "a", func(m *corev1.ConfigMap) { m.Finalizers = []string{"example.com/hold"} })
	harness.Remove[workv1.ManifestWork](c.onHub, c.name("w"))
	c.await("w", "Deleting=True/WorkDeleting", "configmaps "+c.onMember.Namespace+"/a")
	harness.Edit(c.onMember, "a", func(m *corev1.ConfigMap) { m.Finalizers = nil })
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("w"))
	records := c.onMember.Kubectl("get", "appliedmanifestworks", "-o", "name")
	c.onMember.Must(
		harness.Equal("secret", harness.Find[corev1.Secret](c.onMember, "s"), nil),
		harness.Equal("record", strings.Contains(records, c.name("w")), false),
	)
}

func TestManifestDroppedAtOnceIsStillPruned(t *testing.T) {
	c := deliveryFixture(t)
	for i := range 30 {
		c.send("w", "", mapManifest(fmt.Sprint("c", i), ""))
	}
	c.await("w", workApplied)
	c.onMember.Must(harness.Equal("objects", c.onMember.configMaps(), []string{"c29"}))
}

func TestFailedUpdateNamesItsCauseAndPrunesNothing(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", mapManifest("old", ""))
	c.await("w", workApplied)
	c.send("w", "", mapManifest("new", "'bad key': x"), mapManifest("good", ""),
		"{apiVersion: example.com/v1, kind: Absent, metadata: {name: x}}", mapManifest("good", ""))
	c.await("w", "Degraded=True/Failed", "bad key", "no kind Absent", "manifest 1 is for the same object")
	c.onMember.Must(
		harness.Equal("objects", c.onMember.configMaps(), []string{"good", "old"}),
		harness.Contains(c.onHub.Berth("status").Succeeded(t), c.name("w"), "no kind Absent"),
	)
}

func TestRefusalOfASecretQuotesNoValue(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID}, stringData: {password: 987654321}}")
	work := c.await("w", "Degraded=True/Failed", "stringData.password", "put the value in quotes")
	c.onHub.Must(lacks(fmt.Sprint(work.Status), "987654321"))
}

func TestWorkBringsItsOwnNamespaceAndKind(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", "{apiVersion: $ID.example.com/v1, kind: Toy, metadata: {name: ball, namespace: $ID-new}}",
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: toys.$ID.example.com},
  spec: {group: $ID.example.com, scope: Namespaced,
  names: {kind: Toy, plural: toys}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
		"{apiVersion: v1, kind: Namespace, metadata: {name: $ID-new}}")
	c.await("w", workReady)
	c.withdraw("w")
	c.onMember.Must(
		harness.Equal("namespace", harness.Find[corev1.Namespace](c.onMember, "$ID-new"), nil),
		harness.Equal("CRD", strings.Contains(c.onMember.Kubectl("get", "crds"), "toys."+c.onMember.Namespace), false),
	)
}

func TestCreateOnlyAndReadOnlyChangeNothing(t *testing.T) {
	c := deliveryFixture(t)
	c.onMember.apply("%s\n---\n%s", mapManifest("once-theirs", "x: theirs"), mapManifest("read", "x: theirs"))
	spec := "manifestConfigs: [" + configFor("", "configmaps", "once-*", "updateStrategy: {type: CreateOnly}") + "," +
		configFor("", "configmaps", "read*",
			"updateStrategy: {type: ReadOnly}, feedbackRules: [{type: JSONPaths, jsonPaths: [{name: x, path: .data.x}]}]") + "]"
	for _, value := range []string{"x: first", "x: second"} {
		c.send("w", spec, mapManifest("once-ours", value), mapManifest("once-theirs", value), mapManifest("read", value),
			mapManifest("read-absent", value))
		work := c.await("w", "Available=False/ResourcesNotAvailable", "read-absent")
		c.onMember.Must(harness.Equal("feedback", *work.Status.ResourceStatus.Manifests[2].StatusFeedbacks.Values[0].Value.String, "theirs"))
	}
	c.onMember.awaitData("once-ours", texts{"x": "first"})
	c.onMember.apply("%s", mapManifest("read-absent", ""))
	c.await("w", workReady)
	c.withdraw("w")
	c.onMember.Must(harness.Equal("objects", c.onMember.configMaps(), []string{"once-theirs", "read", "read-absent"}))
	c.onMember.awaitData("once-theirs", texts{"x": "theirs"})
}

func TestServerSideApplyRespectsOthersUnlessForced(t *testing.T) {
	c := deliveryFixture(t)
	c.onMember.apply("%s", mapManifest("a", "x: theirs, other: kept"))
	send := func(settings, data string) {
		config := configFor("", "configmaps", "a", "updateStrategy: {type: ServerSideApply, serverSideApply: {"+settings+"}}") + "]"
		c.send("w", "manifestConfigs: ["+config, mapManifest("a", data))
	}
	send("", "x: ours")
	c.await("w", workRefused, "conflict", ".data.x")
	send("force: true", "x: ours, brief: one")
	c.onMember.awaitData("a", texts{"x": "ours", "other": "kept", "brief": "one"})
	send("fieldManager: work-agent-new", "x: later")
	c.onMember.awaitData("a", texts{"x": "later", "other": "kept"})
}

func TestIgnoredFieldsKeepTheMembersValues(t *testing.T) {
	c := deliveryFixture(t)
	spec := "manifestConfigs: [" + configFor("apps", "deployments", "web", `updateStrategy: {type: ServerSideApply,
  serverSideApply: {force: true, ignoreFields: [
  {condition: OnSpokePresent, jsonPaths: [.spec.replicas]},
  {condition: OnSpokeChange, jqPathExpressions: ['.spec.template.spec.containers[] | select(.name == "web") | .image']}]}}`) + "]"
	is := func(want string) func(*appsv1.Deployment) error {
		return func(d *appsv1.Deployment) error {
			state := fmt.Sprint(*d.Spec.Replicas, " ", d.Spec.Template.Spec.Containers[0].Image, " ", d.Spec.MinReadySeconds)
			return harness.Equal("state", state, want)
		}
	}
	manifest := func(image string) string {
		return strings.Replace(webManifest("Deployment", image, 2), "replicas:", "minReadySeconds: 1, replicas:", 1)
	}
	c.send("w", spec, manifest("one"))
	harness.Await(c.onMember, "web", is("2 one 1"))
	harness.Edit(c.onMember, "web", func(d *appsv1.Deployment) {
		d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Image, d.Spec.MinReadySeconds = new(int32(7)), "patched", 9
	})
	harness.Await(c.onMember, "web", is("7 patched 1"))
	c.send("w", spec, manifest("two"))
	harness.Await(c.onMember, "web", is("7 two 1"))
}

func TestTwoWorksShareAnObjectWithoutAFight(t *testing.T) {
	c := deliveryFixture(t)
	c.send("first", "", mapManifest("a", "x: one, first: here"))
	c.await("first", workApplied)
	c.send("second", "", mapManifest("a", "x: two"))
	c.await("first", workRefused, "the work "+c.name("second")+" wants it otherwise")
	c.onMember.awaitData("a", texts{"x": "two", "first": "here"})
	c.withdraw("second")
	c.onMember.awaitData("a", texts{"x": "one", "first": "here"})
	c.withdraw("first")
	c.onMember.Must(harness.Equal("objects", c.onMember.configMaps(), nil))
}

func TestOrphanedObjectsStay(t *testing.T) {
	c := deliveryFixture(t)
	c.send("all", "deleteOption: {propagationPolicy: Orphan}", mapManifest("a", ""))
	c.send("some", `deleteOption: {propagationPolicy: SelectivelyOrphan,
  selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: $ID, name: b}]}}`,
		mapManifest("b", ""), mapManifest("c", ""))
	for _, work := range []string{"all", "some"} {
		c.await(work, workApplied)
		c.withdraw(work)
	}
	c.onMember.Must(
		harness.Equal("objects", c.onMember.configMaps(), []string{"a", "b"}),
		harness.Equal("annotations", harness.Find[corev1.ConfigMap](c.onMember, "a").Annotations, nil),
	)
}

func TestReadinessFeedbackAndConditionRules(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "manifestConfigs: ["+configFor("apps", "deployments", "web", `feedbackRules: [{type: WellKnownStatus},
  {type: JSONPaths, jsonPaths: [{name: all, path: .spec.selector}]}],
  conditionRules: [{condition: Pair, type: CEL, celExpressions: ["object.status.readyReplicas == 2"],
    messageExpression: "result ? 'two' : 'fewer'"}]`)+"]",
		webManifest("Deployment", "one", 2), webManifest("StatefulSet", "one", 1),
		"{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, metadata: {name: mq, namespace: $ID}}")
	c.await("w", workUnderWay, "Deployment", "StatefulSet", "RabbitmqCluster")
	c.await("w", "Pair=False/ConditionRulesAggregated", "no such key")

	setStatus(c.onMember, "web", func(d *appsv1.Deployment) {
		d.Status = appsv1.DeploymentStatus{
			ObservedGeneration: d.Generation,
			Replicas:           2,
			UpdatedReplicas:    2,
			ReadyReplicas:      2,
			AvailableReplicas:  2,
		}
	})
	setStatus(c.onMember, "web", func(s *appsv1.StatefulSet) {
		s.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: s.Generation,
			Replicas:           1,
			UpdatedReplicas:    1,
			ReadyReplicas:      1,
			AvailableReplicas:  1,
		}
	})
	record := func(outcome status.Outcome) {
		setStatus(c.onMember, "mq", func(r *rabbitmqv1.RabbitmqCluster) { status.ConditionsOf(r, &r.Status.Conditions).Record(outcome) })
	}
	record(status.Stalled("Wrong", "it needs an edit"))
	c.await("w", "Degraded=True/Failed", "it needs an edit")
	record(status.Ready("Fine", ""))
	c.await("w", workReady)
	work := c.await("w", "Pair=True/ConditionRulesAggregated")
	deployment := work.Status.ResourceStatus.Manifests[0]
	values, err := json.Marshal(deployment.StatusFeedbacks.Values)
	c.onMember.Must(
		err,
		hasCondition(work, deployment.Conditions, "Pair=True/ConditionRuleEvaluated", "two"),
		harness.Contains(string(values), `{"name":"ReadyReplicas","fieldValue":{"type":"Integer","integer":2}}`,
			`"jsonRaw":"{\"matchLabels\":{\"app\":\"web\"}}"`),
	)
}

func TestFinishedJobRunsOnceAndItsWorkExpires(t *testing.T) {
	c := deliveryFixture(t)
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: $ID},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`
	spec := "manifestConfigs: [" + configFor("batch", "jobs", "j", "conditionRules: [{condition: Complete, type: WellKnownConditions}]") + "]"
	c.send("w", spec, job)
	c.await("w", "Complete=False/ConditionRulesAggregated")
	setStatus(c.onMember, "j", func(j *batchv1.Job) {
		j.Status = batchv1.JobStatus{StartTime: new(metav1.Now()), CompletionTime: new(metav1.Now()), Succeeded: 1,
			Conditions: []batchv1.JobCondition{{Type: batchv1.JobSuccessCriteriaMet, Status: "True"}, {Type: batchv1.JobComplete, Status: "True"}}}
	})
	c.await("w", "Complete=True/ConditionRulesAggregated")
	c.onMember.Kubectl("delete", "job", "j")
	c.send("w", spec, job, mapManifest("a", ""))
	c.await("w", workReady)
	c.onMember.Must(harness.Equal("job", harness.Find[batchv1.Job](c.onMember, "j"), nil))
	c.send("w", spec+", deleteOption: {propagationPolicy: Foreground, ttlSecondsAfterFinished: 1}", job, mapManifest("a", ""))
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("w"))
	c.onMember.Must(harness.Equal("objects", c.onMember.configMaps(), nil))
}

func TestExecutorLimitsAWork(t *testing.T) {
	c := deliveryFixture(t)
	c.onMember.Kubectl("create", "secret", "generic", "private", "--from-literal=key=value")
	c.onMember.Kubectl("create", "role", "maps", "--verb=get,create,patch", "--resource=configmaps")
	c.onMember.Kubectl("create", "rolebinding", "maps", "--role=maps", "--serviceaccount="+c.onMember.Namespace+":limited")
	c.send("w", "executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: $ID, name: limited}}}, manifestConfigs: ["+
		configFor("", "secrets", "private",
			"updateStrategy: {type: ReadOnly}, feedbackRules: [{type: JSONPaths, jsonPaths: [{name: key, path: .data.key}]}]")+"]",
		mapManifest("allowed", ""), "{apiVersion: v1, kind: Secret, metadata: {name: private, namespace: $ID}}",
		webManifest("Deployment", "one", 1))
	c.onMember.awaitData("allowed", nil)
	work := c.await("w", workRefused, `cannot get resource "secrets"`, `cannot get resource "deployments"`)
	c.onMember.Must(
		harness.Equal("feedback", work.Status.ResourceStatus.Manifests[1].StatusFeedbacks.Values, nil),
		harness.Equal("Deployment", harness.Find[appsv1.Deployment](c.onMember, "web"), nil),
	)

	harness.Remove[workv1.ManifestWork](c.onHub, c.name("w"))
	c.await("w", "Deleting=True/WorkDeleting", `cannot delete resource "configmaps"`)
	c.onMember.Kubectl("patch", "role", "maps", "--type=json", `-p=[{"op": "add", "path": "/rules/0/verbs/-", "value": "delete"}]`)
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("w"))
	c.onMember.Must(
		harness.Equal("objects", c.onMember.configMaps(), nil),
		harness.Equal("the Secret stays", harness.Find[corev1.Secret](c.onMember, "private") != nil, true),
	)
}
