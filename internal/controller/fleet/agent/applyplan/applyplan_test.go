package applyplan

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

var own = Managers{"work"}

// object takes "apiVersion Kind", and the other fields as YAML.
func object(t *testing.T, kind, rest string) *unstructured.Unstructured {
	t.Helper()
	version, name, _ := strings.Cut(kind, " ")
	content, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", version, name, rest))
	parsed := &unstructured.Unstructured{}
	if err == nil {
		err = parsed.UnmarshalJSON(content)
	}
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// managed writes metadata from pairs of a manager and its fields. Only the work applies.
func managed(pairs ...string) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		operation := "Update"
		if pairs[i] == "work" {
			operation = "Apply"
		}
		entries = append(entries, fmt.Sprintf("{manager: %s, operation: %s, fieldsV1: {%s}}", pairs[i], operation, pairs[i+1]))
	}
	return "metadata: {managedFields: [" + strings.Join(entries, ", ") + "]}"
}

func holdings(stored *unstructured.Unstructured) string {
	var lines []string
	for _, entry := range stored.GetManagedFields() {
		lines = append(lines, entry.Manager+": "+strings.ReplaceAll(fieldsOf(entry).String(), "\n", " "))
	}
	return strings.Join(lines, "; ")
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

const (
	deployment = "apps/v1 Deployment"
	role       = "rbac.authorization.k8s.io/v1 ClusterRole"
	apiService = "apiregistration.k8s.io/v1 APIService"
	definition = "apiextensions.k8s.io/v1 CustomResourceDefinition"
)

func TestDropPlaceholders(t *testing.T) {
	bundle := func(name string) string {
		return "spec: {caBundle: " + base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\n"+name)) + "}"
	}
	const injected = "metadata: {annotations: {cert-manager.io/inject-ca-from: a/b}}, "
	injectors := managed("injector", "f:spec: {f:caBundle: {}}") + ", " + bundle("theirs")
	works := managed("work", "f:spec: {f:caBundle: {}}") + ", " + bundle("ours")
	for name, test := range map[string]struct{ kind, manifest, stored, want string }{
		"aggregated rules":      {role, "aggregationRule: {}, rules: []", "", "aggregationRule: {}"},
		"a role with no rights": {role, "rules: []", "", "rules: []"},
		"a Service": {
			"v1 Service", `spec: {clusterIP: "", clusterIPs: [], ports: [{port: 1, nodePort: 0}]}`, "", "spec: {ports: [{port: 1}]}",
		},
		"a headless Service": {"v1 Service", "spec: {clusterIP: None}", "", "spec: {clusterIP: None}"},
		"a claim": {
			"v1 PersistentVolumeClaim", `spec: {volumeName: "", storageClassName: ""}`, "", `spec: {storageClassName: ""}`,
		},
		"null replicas":   {deployment, "spec: {replicas: null}", "", "spec: {}"},
		"no replicas":     {deployment, "spec: {replicas: 0}", "", "spec: {replicas: 0}"},
		"a custom kind":   {"example.com/v1 Service", `spec: {caBundle: ""}`, "", `spec: {caBundle: ""}`},
		"an unfilled key": {"v1 Secret", `data: {a: ""}`, managed("work", "f:data: {f:a: {}}"), `data: {a: ""}`},
		"an emptied key": {
			"v1 Secret", `data: {a: ""}`, managed("work", "f:data: {f:a: {}}", "kubectl", "f:data: {f:a: {}}"), `data: {a: ""}`,
		},
		"a filled key": {
			"v1 Secret", `data: {a: "", b: eA==}`, managed("issuer", "f:data: {f:a: {}, f:b: {}}"), "data: {b: eA==}",
		},
		"a CRD's dummy": {
			definition, "spec: {conversion: {webhook: {clientConfig: {caBundle: Cg==}}}}", "",
			"spec: {conversion: {webhook: {clientConfig: {}}}}",
		},
		"a dummy over an injected bundle": {apiService, "spec: {caBundle: Cg==}", injectors, "spec: {}"},
		"a dummy over the work's bundle":  {apiService, "spec: {caBundle: Cg==}", works, bundle("ours")},
		"a bundle that has drifted":       {apiService, bundle("ours"), injectors, bundle("ours")},
		"a bundle until one is injected":  {apiService, injected + bundle("ours"), works, injected + bundle("ours")},
		"a bundle after one was injected": {apiService, injected + bundle("ours"), injectors, injected + "spec: {}"},
	} {
		t.Run(name, func(t *testing.T) {
			wanted := object(t, test.kind, test.manifest)
			var stored *unstructured.Unstructured
			if test.stored != "" {
				stored = object(t, test.kind, test.stored)
			}
			DropPlaceholders(wanted, stored, own)
			expect(t, wanted, object(t, test.kind, test.want))
		})
	}
}

func TestDropExtraKeys(t *testing.T) {
	const all = "data: {a: x, ca-bundle.crt: x}"
	for manifest, want := range map[string]string{
		"data: {a: x}":  "data: {a: x}",
		"data: {}":      all,
		`data: {a: ""}`: all,
		`metadata: {labels: {config.openshift.io/inject-trusted-cabundle: "true"}}, data: {a: x}`: all,
	} {
		stored := object(t, "v1 ConfigMap", all)
		DropExtraKeys(object(t, "v1 ConfigMap", manifest), stored)
		expect(t, stored, object(t, "v1 ConfigMap", want))
	}
}

func TestPostponeExpiry(t *testing.T) {
	const none, week = "null", "604800"
	for _, test := range []struct{ manifest, stored, want string }{
		{"0", none, week}, {"60", week, week}, {"60", "60", "60"}, {"999999", none, "999999"}, {"-1", none, "-1"}, {none, week, none},
	} {
		job := func(seconds string) *unstructured.Unstructured {
			return object(t, "batch/v1 Job", "spec: {ttlSecondsAfterFinished: "+seconds+"}")
		}
		wanted := job(test.manifest)
		PostponeExpiry(wanted, job(test.stored))
		expect(t, wanted, job(test.want))
	}
}

func TestIncompatibleFields(t *testing.T) {
	for _, test := range []struct{ kind, manifest, stored, want string }{
		{deployment, "strategy: {type: Recreate}", "strategy: {type: RollingUpdate, rollingUpdate: {}}", "[.strategy.rollingUpdate]"},
		{deployment, "strategy: {type: RollingUpdate}", "strategy: {type: RollingUpdate, rollingUpdate: {}}", "[]"},
		{deployment, "strategy: {rollingUpdate: {}}", "strategy: {type: Recreate}", "[.strategy.type]"},
		{deployment, "strategy: {}", "strategy: {type: Recreate}", "[]"},
		{"example.com/v1 Rollout", "strategy: {type: Recreate}", "strategy: {rollingUpdate: {}}", "[]"},
		{deployment, "volumes: [{name: a, secret: {}}]", "volumes: [{name: b, nfs: {}}, {name: a, nfs: {}}]", `[.volumes[name="a"].nfs]`},
		{deployment, "env: [{name: A, value: a}]", "env: [{name: A, valueFrom: {}}]", `[.env[name="A"].valueFrom]`},
		{deployment, "startupProbe: {grpc: {}}", "startupProbe: {exec: {}, periodSeconds: 1}", "[.startupProbe.exec]"},
		{deployment, "startupProbe: {periodSeconds: 2}", "startupProbe: {exec: {}}", "[]"},
		{deployment, "ports: [{containerPort: 1}]", "ports: [{containerPort: 2}]", "[]"},
		{"v1 Service", "ports: [{port: 1}]", "ports: [{port: 2}]", `[.ports[port=2,protocol="TCP"]]`},
		{"v1 Service", "ports: [{port: 1, name: a}]", "ports: [{port: 1, name: a, protocol: TCP}, {port: 2, name: b}]", "[]"},
		{"policy/v1 PodDisruptionBudget", "spec: {minAvailable: 0}", "spec: {maxUnavailable: 1}", "[.spec.maxUnavailable]"},
		{definition, "conversion: {strategy: None}", "conversion: {strategy: Webhook, webhook: {}}", "[.conversion.webhook]"},
		{deployment, "env: [7], ports: {a: b}, strategy: {type: {}}", "env: [{name: A}], strategy: {}", "[]"},
	} {
		got := IncompatibleFieldsOf(object(t, test.kind, test.manifest), object(t, test.kind, test.stored))
		expect(t, fmt.Sprint(got), test.want)
	}
}

func TestClaimTakesOnlyIncompatibleFields(t *testing.T) {
	stored := object(t, deployment, "strategy: {rollingUpdate: {maxSurge: 1}}, "+
		managed("kubectl", "f:paused: {}, f:strategy: {f:rollingUpdate: {f:maxSurge: {}}}", "scaler", "f:replicas: {}"))
	incompatible := IncompatibleFieldsOf(object(t, deployment, "strategy: {type: Recreate}"), stored)
	expect(t, incompatible.HeldBy(stored, own), []string{"kubectl"})
	incompatible.Claim(stored, "work")
	expect(t, holdings(stored), "kubectl: .paused; scaler: .replicas; work: .strategy.rollingUpdate .strategy.rollingUpdate.maxSurge")
}

func TestDuplicateKeys(t *testing.T) {
	for _, test := range []struct{ manifest, without, merged, want string }{
		{"env: [{name: A}, {name: B}]", "env: [{name: A}, {name: B}]", "env: [{name: B}]", "env: [{name: B}]"},
		{"env: [{name: A, value: a}, {name: A}]", "", "", "env: [{name: A, value: a}, {name: A}]"},
		{
			"env: [{name: A, value: a}, {name: B}, {name: A, value: b}]", "env: [{name: B}]",
			"env: [{name: THEIRS}, {name: B, value: merged}, {name: A, value: old}]",
			"env: [{name: THEIRS}, {name: A, value: a}, {name: B, value: merged}, {name: A, value: b}]",
		},
		{
			"ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}, {containerPort: 1, protocol: TCP}]",
			"ports: [{containerPort: 1, protocol: UDP}]", "ports: [{containerPort: 1, protocol: UDP}]",
			"ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}, {containerPort: 1, protocol: TCP}]",
		},
	} {
		pod := func(container string) *unstructured.Unstructured {
			return object(t, "v1 Pod", "spec: {containers: [{name: c, "+container+"}]}")
		}
		wanted, merged := pod(test.manifest), pod(test.merged)
		duplicates := DuplicateKeysIn(wanted)
		expect(t, duplicates.Without(wanted), pod(test.without))
		duplicates.Restore(wanted, merged)
		expect(t, merged, pod(test.want))
		expect(t, wanted, pod(test.manifest))
	}
}

func TestReclaimLeavesDuplicatesOut(t *testing.T) {
	stored := object(t, "v1 Pod", managed("work-patch", `f:image: {}, f:env: {'k:{"name":"A"}': {}}`, "other", "f:paused: {}"))
	DuplicateKeysIn(object(t, "v1 Pod", "env: [{name: A}, {name: A}]")).Reclaim(stored, "work")
	expect(t, holdings(stored), `work-patch: .env[name="A"]; other: .paused; work: .image`)
	DuplicateKeys{}.Reclaim(stored, "work")
	expect(t, holdings(stored), `other: .paused; work: .image .env[name="A"]`)
}
