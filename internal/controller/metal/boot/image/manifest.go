package image

import (
	"slices"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
)

// MediaTypePrefix and a layer type make up the media type of that layer.
const MediaTypePrefix = "application/vnd.ironcore.image."

// legacyMediaTypes are those of images that were built before ironcore settled on its names.
var legacyMediaTypes = map[types.MediaType]metalv1.LayerType{
	MediaTypePrefix + "vmlinuz.v1alpha1.vmlinuz":     metalv1.LayerKernel,
	MediaTypePrefix + "initramfs.v1alpha1.initramfs": metalv1.LayerInitramfs,
	MediaTypePrefix + "squashfs.v1alpha1.squashfs":   metalv1.LayerSquashfs,
	"application/io.gardenlinux.kernel":              metalv1.LayerKernel,
	"application/io.gardenlinux.initrd":              metalv1.LayerInitramfs,
	"application/io.gardenlinux.squashfs":            metalv1.LayerSquashfs,
}

var layerTypes = []metalv1.LayerType{metalv1.LayerKernel, metalv1.LayerInitramfs, metalv1.LayerSquashfs, metalv1.LayerUKI, metalv1.LayerISO}

// selectManifest picks an index's entry. Garden Linux lists many flavours for each architecture, and marks them with annotations.
func selectManifest(index *oci.IndexManifest, architecture string) (oci.Hash, error) {
	for _, entry := range index.Manifests {
		if strings.HasPrefix(entry.Annotations["cname"], "metal_pxe") && entry.Annotations["architecture"] == architecture {
			return entry.Digest, nil
		}
	}
	var offered []string
	for _, entry := range index.Manifests {
		if entry.Platform == nil {
			continue
		}
		if entry.Platform.Architecture == architecture {
			return entry.Digest, nil
		}
		if !slices.Contains(offered, entry.Platform.Architecture) {
			offered = append(offered, entry.Platform.Architecture)
		}
	}
	return oci.Hash{}, wrongArchitecture(architecture, offered...)
}

func wrongArchitecture(wanted string, offered ...string) error {
	return reconcile.Stalled("WrongArchitecture",
		"the server needs %s, and the image is for %.200q: name another image, or select another server", wanted, offered)
}

func bootLayers(manifest *oci.Manifest) []metalv1.ImageLayer {
	var layers []metalv1.ImageLayer
	for _, layerType := range layerTypes {
		i := slices.IndexFunc(manifest.Layers, func(layer oci.Descriptor) bool {
			return string(layer.MediaType) == MediaTypePrefix+string(layerType) || legacyMediaTypes[layer.MediaType] == layerType
		})
		if i >= 0 {
			found := manifest.Layers[i]
			layers = append(layers, metalv1.ImageLayer{Type: layerType, Digest: found.Digest.String(), Size: found.Size})
		}
	}
	return layers
}

// config joins what is read of ironcore's configuration and of OCI's.
type config struct {
	CommandLine  string `json:"commandLine"`
	Architecture string `json:"architecture"`
}
