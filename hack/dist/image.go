package main

import (
	"os"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"berth.dev/berth/hack/internal/pack"
)

// imageArchive is an OCI layout in a tar file, with one name for the images of all the builds.
func (r release) imageArchive(builds []pack.Build) (pack.File, error) {
	var index oci.ImageIndex = empty.Index
	for _, build := range builds {
		image, err := build.ImageOf(pack.ImageCommands...)
		if err != nil {
			return pack.File{}, err
		}
		platform := &oci.Platform{OS: build.OS, Architecture: build.Arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: oci.Descriptor{Platform: platform}})
	}
	// containerd reads the first, and other tools the second.
	names := map[string]string{"io.containerd.image.name": r.image, "org.opencontainers.image.ref.name": r.version}
	named := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: oci.Descriptor{Annotations: names}})

	dir, err := os.MkdirTemp("", "berth-image-")
	if err != nil {
		return pack.File{}, err
	}
	defer os.RemoveAll(dir)
	if _, err := layout.Write(dir, named); err != nil {
		return pack.File{}, err
	}
	files, err := pack.Read(dir, ".")
	if err != nil {
		return pack.File{}, err
	}
	content, err := pack.Tar(files)
	return pack.File{Path: "berth-" + r.version + "-image.tar", Content: content}, err
}
