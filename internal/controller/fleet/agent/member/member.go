// Package member reads and edits objects of any kind in the cluster that the agent runs for.
package member

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/kube"
)

// Client reaches the member with the agent's own rights.
type Client struct {
	Typed   client.Client
	Dynamic dynamic.Interface

	config *rest.Config
}

// NewClient takes a client that reads from the API server, and the config that it was made from.
func NewClient(typed client.Client, config *rest.Config) (*Client, error) {
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{Typed: typed, Dynamic: dynamicClient, config: config}, nil
}

// Impersonate returns a client that has only the user's rights, or the agent's if the user is empty.
func (c *Client) Impersonate(user string) (dynamic.Interface, error) {
	if user == "" {
		return c.Dynamic, nil
	}
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return dynamic.NewForConfig(config)
}

// EditAll changes each of the objects that exists.
func (c *Client) EditAll(ctx context.Context, refs []workload.Ref, change func(*unstructured.Unstructured)) error {
	for _, ref := range refs {
		err := kube.Retry(func() error {
			live, err := FindAnyVersion(ctx, c.Typed, &ref)
			if live != nil {
				_, err = Edit(ctx, Resource(c.Dynamic, ref), live, change)
			}
			return client.IgnoreNotFound(err)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", workload.Describe(ref.ResourceIdentifier), err)
		}
	}
	return nil
}

// Resource returns the client for an object's resource and namespace.
func Resource(c dynamic.Interface, ref workload.Ref) dynamic.ResourceInterface {
	return c.Resource(workload.ResourceOf(ref)).Namespace(ref.Namespace)
}

// Find reads an object, and returns nil if there is none.
func Find(ctx context.Context, resource dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	object, err := resource.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// FindAnyVersion is Find for an object that was recorded at an API version which may no longer be served.
// It sets the version at which it has found the object in the ref.
func FindAnyVersion(ctx context.Context, c client.Client, ref *workload.Ref) (*unstructured.Unstructured, error) {
	kinds, err := c.RESTMapper().KindsFor(schema.GroupVersionResource{Group: ref.Group, Resource: ref.Resource})
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		// The mapper takes the core group's empty name for a wildcard.
		if kind.Group != ref.Group {
			continue
		}
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		err := c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object)
		if err == nil {
			ref.Version = kind.Version
			return object, nil
		}
		if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nil, nil
}

// Edit sends what the change does to a copy of the object, if anything, and returns the object as it then is.
// It fails if the object has changed since it was read.
func Edit(
	ctx context.Context, resource dynamic.ResourceInterface, live *unstructured.Unstructured, change func(*unstructured.Unstructured),
) (*unstructured.Unstructured, error) {
	edited := live.DeepCopy()
	change(edited)
	difference, err := client.MergeFrom(live).Data(edited)
	if err != nil {
		return nil, err
	}
	if string(difference) == "{}" {
		return live, nil
	}
	patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
}

// Delete fails if the object has changed since it was read. One that has gone is no error.
func Delete(
	ctx context.Context, resource dynamic.ResourceInterface, live *unstructured.Unstructured, propagation metav1.DeletionPropagation,
) error {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: &propagation,
	}
	return client.IgnoreNotFound(resource.Delete(ctx, live.GetName(), options))
}
