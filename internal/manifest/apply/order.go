package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/kube"
)

var (
	podKind     = schema.GroupKind{Kind: "Pod"}
	accountKind = schema.GroupKind{Kind: "ServiceAccount"}

	// podDependencies has, by the field that names each, the kinds without which the server refuses a Pod.
	podDependencies = map[string]schema.GroupKind{
		"serviceAccountName": accountKind,
		"serviceAccount":     accountKind,
		"priorityClassName":  {Group: "scheduling.k8s.io", Kind: "PriorityClass"},
		"runtimeClassName":   {Group: "node.k8s.io", Kind: "RuntimeClass"},
	}
	// prerequisiteKinds are what bindings and tokens are checked against, and what gives later objects their defaults.
	prerequisiteKinds = []string{"ServiceAccount", "Role", "ClusterRole", "LimitRange"}
	// webhookKinds send requests to pods, which may be in the same batch.
	webhookKinds = []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"}
)

// wave puts first what others live in or choose from, and what a controller would otherwise make anew.
func (it *item) wave() int {
	switch {
	case it.is(namespaceKind) || it.is(crdKind):
		return 0
	case slices.Contains(prerequisiteKinds, it.GetKind()):
		return 1
	case slices.Contains(webhookKinds, it.GetKind()):
		return 4
	case it.GetNamespace() == "" || it.is(secretKind) || it.GetLabels()[awaitedOwners] != "":
		return 2
	}
	return 3
}

// withClusterNamespaces adds the namespace of an accepted cluster if documents are in it, since the hub would make it only later.
func withClusterNamespaces(ctx context.Context, c client.Client, items []*item) []*item {
	used := map[string]bool{}
	declared := map[string]bool{}
	for _, it := range items {
		used[it.GetNamespace()] = true
		if it.is(namespaceKind) {
			declared[it.GetName()] = true
		}
	}
	for _, it := range items {
		isAccepted, _, _ := unstructured.NestedBool(it.Object, "spec", "hubAcceptsClient")
		if !it.is(clusterKind) || !isAccepted || !used[it.GetName()] || declared[it.GetName()] {
			continue
		}
		// A user who may not read namespaces may not create them either.
		if exists, err := namespaceExists(ctx, c, it.GetName()); exists || err != nil {
			continue
		}
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(namespaceKind.WithVersion("v1"))
		namespace.SetName(it.GetName())
		namespace.SetLabels(map[string]string{clusterv1.ClusterNameLabelKey: it.GetName()})
		items = append(items, &item{Document: manifest.Document{Unstructured: namespace, Place: it.Place}})
	}
	return items
}

func namespaceExists(ctx context.Context, c client.Client, name string) (bool, error) {
	namespace, err := kube.Find[corev1.Namespace](ctx, c, "", name)
	return namespace != nil, err
}

// dryRunSubstitute returns a copy that the server can try before the batch is written, or nil if the object itself will do.
// The server refuses even a dry run in a namespace that does not exist, or of a Pod that names what does not.
// Such a Pod is marked as needing new objects.
func (k *checker) dryRunSubstitute(ctx context.Context, it *item) *unstructured.Unstructured {
	var unmet []string
	for field, kind := range podDependencies {
		key := client.ObjectKey{Name: it.stringAt("spec", field)}
		if !it.is(podKind) || key.Name == "" {
			continue
		}
		if kind == accountKind {
			key.Namespace = it.GetNamespace()
		}
		if need, isInBatch := k.batch[identity{kind: kind, key: key}]; isInBatch {
			if stored, _ := findMetadata(ctx, k.client, need, key); stored == nil {
				unmet = append(unmet, field)
			}
		}
	}
	it.needsNewObjects = len(unmet) > 0
	if len(unmet) == 0 && !k.newNamespaces[it.GetNamespace()] {
		return nil
	}
	object := it.DeepCopy()
	for _, field := range unmet {
		unstructured.RemoveNestedField(object.Object, "spec", field)
	}
	if k.newNamespaces[it.GetNamespace()] {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	return object
}
