package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth.dev/berth/test/harness"
)

// workload takes more of its spec, of its pods' spec, and of their container. Each ends in a comma.
func workload(kind, spec, podSpec, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web, namespace: $ID},
  spec: {%s selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {%s containers: [{%s name: web, image: "example.com/web:1"}]}}}}`,
		kind, spec, podSpec, container)
}

func serviceManifest(spec string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $ID}, spec: {" + spec + "}}"
}

// deliver sends the work w, and returns when it is applied.
func (c workFixture) deliver(manifests ...string) {
	c.onHub.Helper()
	c.send("w", "", manifests...)
	c.await("w", workApplied)
}

// reapply has the agent apply every manifest again, by an edit of the work that changes none.
func (c workFixture) reapply(manifests ...string) {
	c.onHub.Helper()
	c.send("w", "manifestConfigs: ["+configFor("", "configmaps", "none", "")+"]", manifests...)
	c.await("w", workApplied)
}

func (f *fixture) field(object, path string) string {
	f.Helper()
	return f.Kubectl("get", f.Expand(object), "-o", "jsonpath="+path)
}

func TestApplyingChangesAStrategyOverItsDefaults(t *testing.T) {
	c := deliveryFixture(t)
	c.deliver(workload("Deployment", "", "", ""), workload("StatefulSet", "", "", ""), workload("DaemonSet", "", "", ""))
	const onDelete = "updateStrategy: {type: OnDelete},"
	c.deliver(workload("Deployment", "strategy: {type: Recreate},", "", ""),
		workload("StatefulSet", onDelete, "", ""), workload("DaemonSet", onDelete, "", ""))
	deployment := harness.Find[appsv1.Deployment](c.onMember, "web")
	c.onMember.Must(harness.Equal("strategy", deployment.Spec.Strategy, appsv1.DeploymentStrategy{Type: "Recreate"}),
		harness.Equal("generation", deployment.Generation, 2),
		harness.Equal("StatefulSet", c.onMember.field("statefulset/web", "{.spec.updateStrategy}"), `{"type":"OnDelete"}`),
		harness.Equal("DaemonSet", c.onMember.field("daemonset/web", "{.spec.updateStrategy.type}"), "OnDelete"))

	c.deliver(workload("Deployment", "", "", ""))
	c.send("w", "manifestConfigs: ["+configFor("apps", "deployments", "web", "updateStrategy: {type: ServerSideApply}")+"]",
		workload("Deployment", "strategy: {type: Recreate},", "", ""))
	c.await("w", workApplied)
	c.onMember.Must(harness.Equal("strategy", c.onMember.field("deployment/web", "{.spec.strategy}"), `{"type":"Recreate"}`))
}

func TestApplyingReplacesAnothersAlternative(t *testing.T) {
	c := deliveryFixture(t)
	c.onMember.applyAll(workload("Deployment", "", "volumes: [{name: v}],",
		`env: [{name: A, value: a}, {name: THEIRS, value: b}], livenessProbe: {httpGet: {port: 80}},
  ports: [{name: http, containerPort: 80}],`),
		serviceManifest("ports: [{name: http, port: 80}]"))
	manifests := []string{
		workload("Deployment", "", "volumes: [{name: v, configMap: {name: m}}],", `ports: [{name: http, containerPort: 8080}],
  env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], livenessProbe: {tcpSocket: {port: 80}},`),
		serviceManifest("ports: [{name: http, port: 8080}]"),
	}
	c.send("w", "manifestConfigs: ["+configFor("apps", "deployments", "web", "updateStrategy: {type: ServerSideApply}")+"]", manifests[0])
	c.await("w", workRefused, "conflict with")
	c.deliver(manifests...)
	pod := harness.Find[appsv1.Deployment](c.onMember, "web").Spec.Template.Spec
	web := pod.Containers[0]
	c.onMember.Must(
		harness.Equal("emptyDir", pod.Volumes[0].EmptyDir, nil),
		harness.Equal("httpGet", web.LivenessProbe.HTTPGet, nil),
		harness.Equal("value", web.Env[0].Value, ""),
		harness.Equal("their variable", web.Env[1].Name, "THEIRS"),
		harness.Equal("ports", len(web.Ports), 1),
		harness.Equal("the Service's ports", c.onMember.field("service/web", "{.spec.ports[*].port}"), "8080"),
	)

	harness.Edit(c.onMember, "web", func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].LivenessProbe.ProbeHandler = corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)},
		}
	})
	harness.Await(c.onMember, "web", func(d *appsv1.Deployment) error {
		return harness.Equal("httpGet", d.Spec.Template.Spec.Containers[0].LivenessProbe.HTTPGet, nil)
	})
}

func TestApplyingChangesTheTypeOfAService(t *testing.T) {
	c := deliveryFixture(t)
	c.onMember.applyAll(serviceManifest("type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8], ports: [{port: 80}]"))
	uid := harness.Find[corev1.Service](c.onMember, "web").UID
	for _, spec := range []string{
		"LoadBalancer, externalTrafficPolicy: Local, sessionAffinity: ClientIP", "NodePort", `ClusterIP, clusterIP: ""`,
		"ExternalName, externalName: example.com", "ClusterIP",
	} {
		c.deliver(serviceManifest("ports: [{port: 80}], type: " + spec))
		service := harness.Find[corev1.Service](c.onMember, "web")
		c.onMember.Must(harness.Contains(spec, string(service.Spec.Type)), harness.Equal("UID", service.UID, uid))
	}
}

func TestApplyingKeepsRepeatedEntries(t *testing.T) {
	c := deliveryFixture(t)
	manifest := func(spec, env string) string {
		return workload("Deployment", spec, "imagePullSecrets: [{name: s}, {name: s}],",
			"ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80, protocol: TCP}], env: ["+env+"],")
	}
	hasEnv := func(want string) func(*appsv1.Deployment) error {
		return func(d *appsv1.Deployment) error {
			var env []string
			for _, variable := range d.Spec.Template.Spec.Containers[0].Env {
				env = append(env, variable.Name+"="+variable.Value)
			}
			return harness.Equal("env", strings.Join(env, " "), want)
		}
	}
	first := manifest("minReadySeconds: 5,",
		`{name: A, value: a}, {name: B, value: "$(A)"}, {name: A, value: "$(A):b"}, {name: C, value: c}`)
	c.deliver(first)
	c.reapply(first)
	created := harness.Find[appsv1.Deployment](c.onMember, "web")
	c.onMember.Must(hasEnv("A=a B=$(A) A=$(A):b C=c")(created), harness.Equal("generation", created.Generation, 1),
		harness.Equal("ports", c.onMember.field("deployment/web", "{..ports[*].name}"), "http metrics"))
	c.deliver(first)
	c.onMember.Must(harness.Equal("version", harness.Find[appsv1.Deployment](c.onMember, "web").ResourceVersion, created.ResourceVersion))

	harness.Edit(c.onMember, "web", func(d *appsv1.Deployment) {
		web := &d.Spec.Template.Spec.Containers[0]
		web.Env[2].Value = "drifted"
		web.Env = append(web.Env, corev1.EnvVar{Name: "THEIRS", Value: "t"})
	})
	repaired := harness.Await(c.onMember, "web", hasEnv("A=a B=$(A) A=$(A):b C=c THEIRS=t"))

	c.deliver(manifest("strategy: {type: Recreate},", "{name: A, value: a}, {name: B, value: one}, {name: B, value: two}"))
	edited := harness.Find[appsv1.Deployment](c.onMember, "web")
	c.onMember.Must(hasEnv("A=a B=one B=two THEIRS=t")(edited), harness.Equal("dropped field", edited.Spec.MinReadySeconds, 0),
		harness.Equal("generation", edited.Generation, repaired.Generation+1))

	c.deliver(workload("Deployment", "", "", ""))
	c.onMember.Must(hasEnv("THEIRS=t")(harness.Find[appsv1.Deployment](c.onMember, "web")),
		harness.Equal("the rest", c.onMember.field("deployment/web", "{.spec.template.spec.imagePullSecrets}{.spec.template..ports}"), ""))

	c.send("w", "manifestConfigs: ["+configFor("apps", "deployments", "web", "updateStrategy: {type: ServerSideApply}")+"]", first)
	c.await("w", "Degraded=True/Failed", "more than once", "use the strategy Update")
}

func TestApplyingLeavesAggregatedRules(t *testing.T) {
	c := deliveryFixture(t)
	manifests := []string{
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-readers},
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $ID-readers}}]}, rules: []}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-readers-pods, labels: {part-of: $ID-readers}},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
	}
	c.deliver(manifests...)
	filled := harness.Await(c.onMember, "$ID-readers", func(role *rbacv1.ClusterRole) error {
		return harness.Equal("rules", len(role.Rules), 1)
	})
	c.reapply(manifests...)
	c.await("w", workReady)
	c.onMember.Must(
		harness.Equal("version", harness.Find[rbacv1.ClusterRole](c.onMember, "$ID-readers").ResourceVersion, filled.ResourceVersion),
	)
}

func TestApplyingLeavesWhatOthersFill(t *testing.T) {
	c := deliveryFixture(t)
	webhook := func(name, bundle string) string {
		return fmt.Sprintf(`{name: %s.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {caBundle: "%s", service: {namespace: $ID, name: none}}}`, name, bundle)
	}
	manifests := []string{
		// With no rules, these are never called.
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $ID}, webhooks: [" +
			webhook("empty", "") + ", " + webhook("dummy", "Cg==") + "]}",
		`{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: $ID}, type: kubernetes.io/tls,
  data: {tls.crt: ""}, stringData: {tls.key: ""}}`,
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: $ID}, secrets: [], imagePullSecrets: []}",
		strings.Replace(volumeClaimYAML, "spec: {", `spec: {volumeName: "", `, 1), mapManifest("state", ""),
	}
	c.deliver(manifests...)
	bundle := c.onMember.Hub.Config.CAData
	harness.Edit(c.onMember, "$ID", func(w *admissionv1.ValidatingWebhookConfiguration) {
		w.Webhooks[0].ClientConfig.CABundle, w.Webhooks[1].ClientConfig.CABundle = bundle, bundle
	})
	harness.Edit(c.onMember, "tls", func(s *corev1.Secret) { s.Data = map[string][]byte{"tls.crt": []byte("crt"), "tls.key": []byte("key")} })
	harness.Edit(c.onMember, "robot", func(a *corev1.ServiceAccount) { a.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}} })
	harness.Edit(c.onMember, "disk", func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = "bound" })
	harness.Edit(c.onMember, "state", func(m *corev1.ConfigMap) { m.Data = texts{"leader": "a"} })
	c.reapply(manifests...)
	encoded := base64.StdEncoding.EncodeToString(bundle)
	c.onMember.Must(
		harness.Equal("bundles", c.onMember.field("validatingwebhookconfiguration/$ID", "{.webhooks[*]..caBundle}"), encoded+" "+encoded),
		harness.Equal("Secret", harness.Find[corev1.Secret](c.onMember, "tls").Data, map[string][]byte{
			"tls.crt": []byte("crt"),
			"tls.key": []byte("key"),
		}),
		harness.Equal("pull secrets", len(harness.Find[corev1.ServiceAccount](c.onMember, "robot").ImagePullSecrets), 1),
		harness.Equal("ConfigMap", harness.Find[corev1.ConfigMap](c.onMember, "state").Data, texts{"leader": "a"}),
	)
}

// An agent that gave a manifest another digest than the first release did would take it for an edit.
func TestApplyingKeepsTheDigestOfAManifest(t *testing.T) {
	c := deliveryFixture(t)
	c.deliver(`{apiVersion: v1, kind: Service, metadata: {name: digest}, spec: {clusterIP: "", ports: [{port: 80}]}}`)
	service := harness.Find[corev1.Service](c.onMember.in("default"), "digest")
	c.onMember.Must(harness.Contains(fmt.Sprint(service.Annotations), `"digest":"b4903800d4c5e10d"`))
	c.withdraw("w")
}
