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

	// podNeeds has, by the field that names each, the kinds without which the server refuses a Pod.
	podNeeds = map[string]schema.GroupKind{
		"serviceAccountName": accountKind,
		"serviceAccount":     accountKind,
		"priorityClassName":  {Group: "scheduling.k8s.io", Kind: "PriorityClass"},
		"runtimeClassName":   {Group: "node.k8s.io", Kind: "RuntimeClass"},
	}
	// groundwork is what bindings and tokens are checked against, and what gives later objects their defaults.
	groundwork = []string{"ServiceAccount", "Role", "ClusterRole", "LimitRange"}
	// interceptors send requests to pods, which may be in the same batch.
	interceptors = []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"}
)

// wave puts first what others live in or choose from, and what a controller would otherwise make anew.
func (it *item) wave() int {
	switch {
	case it.is(namespaceKind) || it.is(definitionKind):
		return 0
	case slices.Contains(groundwork, it.GetKind()):
		return 1
	case slices.Contains(interceptors, it.GetKind()):
		return 4
	case it.GetNamespace() == "" || it.is(secretKind) || it.GetLabels()[awaitedOwners] != "":
		return 2
	}
	return 3
}

// withClusterNamespaces adds the namespace of an accepted cluster if documents are in it, since the hub would make it only later.
func withClusterNamespaces(ctx context.Context, c client.Client, items []*item) []*item {
	used, declared := map[string]bool{}, map[string]bool{}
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
		// Who may not read namespaces may not make them.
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

// standIn returns a copy that the server can try before the batch is written, or nil if the object itself will do.
// The server refuses even a dry run in a namespace that does not exist, or of a Pod that names what does not.
// Such a Pod is marked as needing new objects.
func (k *checker) standIn(ctx context.Context, it *item) *unstructured.Unstructured {
	var early []string
	for field, kind := range podNeeds {
		key := client.ObjectKey{Name: it.text("spec", field)}
		if !it.is(podKind) || key.Name == "" {
			continue
		} else if kind == accountKind {
			key.Namespace = it.GetNamespace()
		}
		if need, isInBatch := k.batch[identity{kind, key}]; isInBatch {
			if stored, _ := findMetadata(ctx, k.client, need, key); stored == nil {
				early = append(early, field)
			}
		}
	}
	it.needsNewObjects = len(early) > 0
	if len(early) == 0 && !k.newNamespaces[it.GetNamespace()] {
		return nil
	}
	object := it.DeepCopy()
	for _, field := range early {
		unstructured.RemoveNestedField(object.Object, "spec", field)
	}
	if k.newNamespaces[it.GetNamespace()] {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	return object
}
