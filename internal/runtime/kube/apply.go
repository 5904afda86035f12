package kube

import (
	"context"
	"crypto/sha256"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// ApplyConfiguration returns an object as server-side apply takes it: with its kind, and with no status.
func ApplyConfiguration(object client.Object) (*unstructured.Unstructured, error) {
	kind, err := apiutil.GVKForObject(object, Scheme)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	configuration := &unstructured.Unstructured{Object: content}
	configuration.SetGroupVersionKind(kind)
	return configuration, nil
}

// Applier writes owned objects by server-side apply. Unlike EnsureOwned, that suits kinds to
// which the API server adds defaults, and leaves what others add, such as a restart's annotation.
type Applier struct {
	client client.Client
	// applied has what was last sent for each UID, so that a write which would change nothing is skipped.
	applied *lru.Cache
}

// lastApply is what was sent, and the version that it led to.
type lastApply struct {
	digest          [sha256.Size]byte
	resourceVersion string
}

// NewApplier takes a client that reads from the API server.
func NewApplier(c client.Client) *Applier { return &Applier{client: c, applied: lru.New(1 << 16)} }

// Apply makes the object as it is given, and reports whether that changed it. One that the owner does not control is left alone.
// If the given object has a resource version, the write fails unless that is still the stored one's.
func (a *Applier) Apply(ctx context.Context, owner, object client.Object) (changed bool, err error) {
	if err := controllerutil.SetControllerReference(owner, object, Scheme); err != nil {
		return false, err
	}
	wanted, err := ApplyConfiguration(object)
	if err != nil {
		return false, err
	}
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(wanted.GroupVersionKind())
	err = a.client.Get(ctx, client.ObjectKeyFromObject(object), stored)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return false, err
	case err == nil && !metav1.IsControlledBy(stored, owner):
		return false, fmt.Errorf("%s %s: %w", wanted.GetKind(), object.GetName(), ErrNotOwned)
	case object.GetResourceVersion() != "" && object.GetResourceVersion() != stored.ResourceVersion:
		return false, ErrStale
	}
	wanted.SetResourceVersion("")
	content, err := wanted.MarshalJSON()
	if err != nil {
		return false, err
	}
	current := lastApply{digest: sha256.Sum256(content), resourceVersion: stored.ResourceVersion}
	if last, _ := a.applied.Get(stored.UID); last == current {
		return false, nil
	}
	wanted.SetResourceVersion(stored.ResourceVersion)
	content, err = wanted.MarshalJSON()
	if err != nil {
		return false, err
	}
	if err := a.client.Patch(ctx, wanted, client.RawPatch(types.ApplyPatchType, content), client.ForceOwnership); err != nil {
		return false, err
	}
	a.applied.Add(wanted.GetUID(), lastApply{digest: current.digest, resourceVersion: wanted.GetResourceVersion()})
	return wanted.GetResourceVersion() != stored.ResourceVersion, nil
}

// Remove deletes the named object, if it exists and the owner controls it.
func (a *Applier) Remove(ctx context.Context, owner, object client.Object) error {
	if err := a.client.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil || !metav1.IsControlledBy(object, owner) {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(a.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}
