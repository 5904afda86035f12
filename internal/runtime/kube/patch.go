package kube

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// UpdateStatus lets edit change the object's status, and writes it only if that
// made a difference. The write fails if the object changed since it was read.
func UpdateStatus(ctx context.Context, c client.Client, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	return UpdateStatusFrom(ctx, c, before, object)
}

// UpdateStatusFrom is UpdateStatus for a status that several steps have edited. It takes a copy of the object from before them.
func UpdateStatusFrom(ctx context.Context, c client.Client, before, object client.Object) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return client.IgnoreNotFound(c.Status().Update(ctx, object))
}

// Patch lets edit change the object's metadata or spec, and sends only the
// difference, so that fields which our types would rewrite stay as they are. The
// write fails if the object changed since it was read. What a pass has edited of the status in memory stays.
func Patch(ctx context.Context, c client.Client, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	return patchFrom(ctx, c, before, object)
}

func patchFrom(ctx context.Context, c client.Client, before, object client.Object) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	if field := StatusField(object); field.IsValid() {
		// The server's answer overwrites the whole object.
		defer field.Set(reflect.ValueOf(field.Interface()))
	}
	return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// StatusField returns the field Status of a typed object. It is not valid for a kind that has none.
func StatusField(object client.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Status")
}
