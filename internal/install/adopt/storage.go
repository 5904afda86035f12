package adopt

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	serverdiscovery "k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// otherServersLag is how long Kubernetes itself gives its other API servers to see a CRD.
const otherServersLag = 5 * time.Second

// formerVersions are those that objects may be stored in, and that berth's CRD does not have.
func (d *definition) formerVersions() []string {
	return slices.DeleteFunc(slices.Clone(d.stored.Status.StoredVersions), d.defines)
}

// migrate stores every object in berth's version. Only then may the others go: an object in an unknown one makes the whole kind unreadable.
func (s *survey) migrate(ctx context.Context, d *definition) error {
	kind := readableKind(d.wanted)
	if err := s.awaitStorage(ctx, kind); err != nil {
		return err
	}
	if err := s.storeAnew(ctx, kind); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"status":{"storedVersions":[%q]}}`, kind.Version)
	return s.Client.Status().Patch(ctx, d.stored.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func (s *survey) awaitStorage(ctx context.Context, kind schema.GroupVersionKind) error {
	server, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return err
	}
	wanted := serverdiscovery.StorageVersionHash(kind.Group, kind.Version, kind.Kind)
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		list, err := server.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.StorageVersionHash == wanted }), nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server to store %s: %w", kind.Version, err)
	}
	select {
	case <-ctx.Done():
	case <-time.After(otherServersLag):
	}
	return ctx.Err()
}

// storeAnew changes nothing in the objects. The API server writes those that are not in its version for storage.
func (s *survey) storeAnew(ctx context.Context, kind schema.GroupVersionKind) error {
	objects, err := s.list(ctx, kind)
	if err != nil {
		return err
	}
	return forEach(ctx, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		return s.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte("{}")))
	})
}
