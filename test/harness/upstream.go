package harness

import (
	"fmt"
	"slices"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// Disown makes the CRDs of those groups look like another installer's.
func (h *Hub) Disown(t testing.TB, groups ...string) {
	t.Helper()
	var list apiextensionsv1.CustomResourceDefinitionList
	Must(t, h.Client.List(t.Context(), &list))
	for _, definition := range kube.Pointers(list.Items) {
		if slices.Contains(groups, definition.Spec.Group) {
			before := definition.DeepCopy()
			delete(definition.Labels, api.DefinitionLabel)
			delete(definition.Labels, api.AdoptedLabel)
			objectmeta.MergeLabels(definition, map[string]string{"app.kubernetes.io/managed-by": "kustomize"})
			Must(t, h.Client.Patch(t.Context(), definition, client.MergeFrom(before), client.FieldOwner("old-installer")))
		}
	}
}

// OperatorYAML is a Deployment. Env is the inside of a YAML list.
func OperatorYAML(name, image string, replicas int, env string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {operator: %[1]s}}
  template:
    metadata: {labels: {operator: %[1]s}}
    spec: {containers: [{name: manager, image: %[2]q, env: [%[4]s]}]}`, name, image, replicas, env)
}

// WebhookYAML is an entry of a webhook configuration, for all kinds of a group. It calls a Service in the namespace default.
func WebhookYAML(name, service, group string) string {
	return fmt.Sprintf(`{name: %s, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Fail, timeoutSeconds: 1,
  clientConfig: {service: {namespace: default, name: %s}}, rules: [{apiGroups: [%s], apiVersions: ["*"], resources: ["*"],
    operations: [CREATE, UPDATE]}]}`, name, service, group)
}

// WebhooksYAML is a ValidatingWebhookConfiguration.
func WebhooksYAML(name, webhooks string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
  webhooks: [%s]}`, name, webhooks)
}
