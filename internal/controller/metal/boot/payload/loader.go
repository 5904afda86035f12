// Package payload loads and checks what a claim's machine boots: the layers of its image, its Ignition and its user data.
// What a person has to fix is returned as a StalledError. Other errors may pass by themselves.
package payload

import (
	"context"
	"errors"
	"fmt"
	"io"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/controller/metal/boot/layers"
	"berth.dev/berth/internal/runtime/reconcile"
)

// Loader is shared by the controller that checks a boot, and the server that serves it.
type Loader struct {
	// Secrets reads from the API server.
	Secrets    client.Reader
	Registries *image.Registries
	Cache      *layers.Cache
}

// Open returns a layer that the image has. If the cache lacks it, it is fetched with the claim's own credentials.
func (l *Loader) Open(
	ctx context.Context, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage, layerType metalv1.LayerType,
) (*layers.File, error) {
	layer := resolved.Layer(layerType)
	// The download may outlast this call.
	claim = claim.DeepCopy()
	file, err := l.Cache.Get(ctx, layers.Layer{
		Digest: layer.Digest,
		Size:   layer.Size,
		Source: fmt.Sprint(resolved.Name, claim.Namespace, claim.Spec.ImagePullSecrets),
		Fetch: func(ctx context.Context) (io.ReadCloser, error) {
			login, err := l.Login(ctx, claim, resolved.Name)
			if err != nil {
				return nil, err
			}
			return l.Registries.Open(ctx, resolved.Name, layer.Digest, login)
		},
	})
	if errors.Is(err, layers.ErrCorrupt) {
		return nil, reconcile.Stalled("CorruptLayer", "the %s of %s is damaged, so push the image again: %v", layerType, resolved.Name, err)
	}
	return file, err
}

// Fetch brings the layers that the claim needs into the cache, and checks that they can boot.
func (l *Loader) Fetch(ctx context.Context, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) error {
	needed, err := NeededLayers(claim, resolved)
	if err != nil {
		return err
	}
	free := l.Cache.Limit()
	for _, layerType := range needed {
		free -= max(resolved.Layer(layerType).Size, 0)
		if free < 0 {
			return reconcile.Stalled("ImageTooLarge", "%s does not fit into the cache of %d MiB: raise --boot-cache-size",
				resolved.Name, l.Cache.Limit()>>20)
		}
	}
	if err := checkArguments(resolved.CommandLine); err != nil {
		return err
	}
	for _, layerType := range needed {
		file, err := l.Open(ctx, claim, resolved, layerType)
		if err != nil {
			return err
		}
		// Each stays open until the end, so that the next cannot evict it.
		defer file.Close()
		if layerType == metalv1.LayerUKI {
			if _, err := ParseUKI(file, resolved); err != nil {
				return err
			}
		}
	}
	return nil
}
