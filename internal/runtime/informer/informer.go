// Package informer watches kinds that are only known at run time, which a manager's cache is not made for:
// it would wait for ever on a kind that is not served, or that berth may not read.
package informer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
)

// Collection is one resource in one namespace, or in all if that is empty.
type Collection struct {
	Resource  schema.GroupVersionResource
	Namespace string
}

// ForMetadata returns an informer that has not been started. To save memory, trim removes what is not needed from each object.
func ForMetadata(
	client metadata.Interface, collection Collection, trim func(*metav1.PartialObjectMetadata), changed func(types.NamespacedName),
) cache.SharedIndexInformer {
	informer := metadatainformer.NewFilteredMetadataInformer(client, collection.Resource, collection.Namespace, 0, cache.Indexers{}, nil).
		Informer()
	// These two fail only for an informer that has started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
			trim(partial)
		}
		return object, nil
	})
	_, _ = informer.AddEventHandler(OnChange(changed))
	return informer
}

// OnChange returns a handler that passes on the key of each object that is added, updated or deleted.
func OnChange(changed func(types.NamespacedName)) cache.ResourceEventHandler {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name.AsNamespacedName())
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, object any) { handle(object) },
		DeleteFunc: handle,
	}
}
