package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

var serverKind = schema.GroupKind{Group: metalv1.GroupVersion.Group, Kind: "Server"}

// forgetOrigin drops what belongs to the server that an exported object came from.
// An old UID would make an owner, or the claim on a Server, seem to be gone.
func (it *item) forgetOrigin(exported map[types.UID]bool) {
	it.exportedUID = it.GetUID()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(it.Object, "metadata", field)
	}
	if it.is(serverKind) {
		unstructured.RemoveNestedField(it.Object, "spec", "serverClaimRef", "uid")
	}
	var others []metav1.OwnerReference
	for _, owner := range it.GetOwnerReferences() {
		if exported[owner.UID] {
			it.heldOwners = append(it.heldOwners, owner)
		} else {
			others = append(others, owner)
		}
	}
	if len(it.heldOwners) > 0 {
		it.SetOwnerReferences(others)
	}
}

// restoreOwners runs once every owner has been written, and so has its new UID.
func restoreOwners(ctx context.Context, c client.Client, items []*item) error {
	renewed := map[types.UID]types.UID{}
	for _, it := range items {
		renewed[it.exportedUID] = it.storedUID
	}
	for _, it := range items {
		if len(it.heldOwners) == 0 {
			continue
		}
		for _, owner := range it.heldOwners {
			owner.UID = renewed[owner.UID]
			it.SetOwnerReferences(append(it.GetOwnerReferences(), owner))
		}
		if _, err := send(ctx, c, it.Unstructured); err != nil {
			return it.explain(err)
		}
	}
	return nil
}
