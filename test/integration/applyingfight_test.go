package integration

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

func TestApplyingSlowsAndReportsAFight(t *testing.T) {
	c := deliveryFixture(t)
	const ready, notReady = "Progressing=False/ConditionRulesAggregated", "Progressing=True/ConditionRulesAggregated"
	// The member runs no pods.
	const rule = `conditionRules: [{condition: Progressing, type: CEL, celExpressions: ["false"]}]`
	spec := "manifestConfigs: [" + configFor("apps", "deployments", "web", rule) + "]"
	c.send("w", spec, webManifest("Deployment", "one", 2), mapManifest("a", "x: one"), mapManifest("dropped", ""))
	c.await("w", ready)
	scale := func() {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 7}}`))
		deployment := harness.Find[appsv1.Deployment](c.onMember, "web")
		c.onMember.Must(c.onMember.Hub.Client.Patch(t.Context(), deployment, patch, client.FieldOwner("autoscaler")))
	}
	awaitRepair := func() {
		harness.Await(c.onMember, "web", func(d *appsv1.Deployment) error { return harness.Equal("replicas", *d.Spec.Replicas, 2) })
	}
	for range 4 {
		scale()
		awaitRepair()
	}
	c.await("w", ready)
	scale()
	awaitRepair()
	c.await("w", notReady, "Deployment", "autoscaler keeps changing .spec.replicas")

	// The pauses add up to 15 s, which is longer than another cause may last before the work has failed.
	for range 4 {
		scale()
		awaitRepair()
	}
	scale()
	harness.Edit(c.onMember, "a", func(m *corev1.ConfigMap) { m.Data = texts{"x": "drifted"} })
	c.onMember.awaitData("a", texts{"x": "one"})
	c.onMember.Must(harness.Equal("replicas while the repair waits", *harness.Find[appsv1.Deployment](c.onMember, "web").Spec.Replicas, 7))
	c.await("w", "Degraded=False/AsExpected")

	c.send("w", spec, webManifest("Deployment", "one", 2), mapManifest("a", "x: one"))
	c.await("w", notReady, "autoscaler")
	c.onMember.Must(harness.Equal("objects", c.onMember.configMaps(), []string{"a"}))

	c.send("w", spec, workload("Deployment", "", "", ""))
	c.await("w", ready)
	c.onMember.Must(harness.Equal("image", c.onMember.field("deployment/web", "{..image}"), "example.com/web:1"))
}

func TestApplyingEndsAFightThatHasStopped(t *testing.T) {
	c := deliveryFixture(t)
	c.deliver(mapManifest("a", "x: one"))
	for i := range 5 {
		c.onMember.Kubectl("patch", "configmap", "a", "--field-manager=adder", "-p", fmt.Sprintf(`{"data": {"extra": "%d"}}`, i))
		c.onMember.awaitData("a", texts{"x": "one"})
	}
	c.await("w", workRefused, "adder keeps changing .data.extra")
	c.await("w", workReady)
}
