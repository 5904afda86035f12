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

// droppedVersions are those that objects may be stored in, and that berth's CRD does not have.
func (d *existingCRD) droppedVersions() []string {
	return slices.DeleteFunc(slices.Clone(d.stored.Status.StoredVersions), d.defines)
}

// migrate stores every object in berth's version.
// Only then may the others go: an object in an unknown one makes the whole kind unreadable.
func (p *preflight) migrate(ctx context.Context, d *existingCRD) error {
	kind := readableKind(d.wanted)
	if err := p.awaitStorage(ctx, kind); err != nil {
		return err
	}
	if err := p.rewriteObjects(ctx, kind); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"status":{"storedVersions":[%q]}}`, kind.Version)
	return p.cluster.Client.Status().Patch(ctx, d.stored.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func (p *preflight) awaitStorage(ctx context.Context, kind schema.GroupVersionKind) error {
	server, err := discovery.NewDiscoveryClientForConfig(p.cluster.Config)
	if err != nil {
		return err
	}
	wanted := serverdiscovery.StorageVersionHash(kind.Group, kind.Version, kind.Kind)
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		list, err := server.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		isWanted := func(resource metav1.APIResource) bool { return resource.StorageVersionHash == wanted }
		return err == nil && slices.ContainsFunc(list.APIResources, isWanted), nil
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

// rewriteObjects changes nothing in the objects. The API server writes those that are not in its version for storage.
func (p *preflight) rewriteObjects(ctx context.Context, kind schema.GroupVersionKind) error {
	objects, err := p.list(ctx, kind)
	if err != nil {
		return err
	}
	return forEach(ctx, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		return p.cluster.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte("{}")))
	})
}
