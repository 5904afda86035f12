package integration

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
		deployment := find[appsv1.Deployment](c.there, "web")
		c.there.must(c.there.hub.Client.Patch(t.Context(), deployment, patch, client.FieldOwner("autoscaler")))
	}
	awaitRepair := func() {
		await(c.there, "web", func(d *appsv1.Deployment) error { return equal("replicas", *d.Spec.Replicas, 2) })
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
	edit(c.there, "a", func(m *corev1.ConfigMap) { m.Data = texts{"x": "drifted"} })
	c.there.awaitData("a", texts{"x": "one"})
	c.there.must(equal("replicas while the repair waits", *find[appsv1.Deployment](c.there, "web").Spec.Replicas, 7))
	c.await("w", "Degraded=False/AsExpected")

	c.send("w", spec, webManifest("Deployment", "one", 2), mapManifest("a", "x: one"))
	c.await("w", notReady, "autoscaler")
	c.there.must(equal("objects", c.there.configMaps(), []string{"a"}))

	c.send("w", spec, workload("Deployment", "", "", ""))
	c.await("w", ready)
	c.there.must(equal("image", c.there.field("deployment/web", "{..image}"), "example.com/web:1"))
}

func TestApplyingEndsAFightThatHasStopped(t *testing.T) {
	c := deliveryFixture(t)
	c.deliver(mapManifest("a", "x: one"))
	for i := range 5 {
		c.there.kubectl("patch", "configmap", "a", "--field-manager=adder", "-p", fmt.Sprintf(`{"data": {"extra": "%d"}}`, i))
		c.there.awaitData("a", texts{"x": "one"})
	}
	c.await("w", workRefused, "adder keeps changing .data.extra")
	c.await("w", workReady)
}
