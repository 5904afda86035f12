package pack

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// ImageCommands are those in berth's image.
var ImageCommands = []string{"cmd/berth", "cmd/berth-instance"}

// Tag parses REGISTRY/NAME:TAG. It is strict, so that a short name does not go to Docker Hub.
func Tag(reference string) (name.Tag, error) {
	tag, err := name.NewTag(reference, name.WithDefaultRegistry(""))
	// The library takes localhost for a part of the name, unlike container runtimes.
	if err != nil || tag.RegistryStr() == "" && !strings.HasPrefix(reference, "localhost/") {
		return tag, fmt.Errorf("%q is not REGISTRY/NAME:TAG, such as registry.example.com/berth:1", reference)
	}
	return tag, nil
}

// ImageOf makes an image with no container engine. The first command is its entry point.
func (b Build) ImageOf(commands ...string) (oci.Image, error) {
	files, err := b.Programs(commands...)
	if err != nil {
		return nil, err
	}
	licence, err := Read(".", "LICENSE")
	if err != nil {
		return nil, err
	}
	content, err := Tar(slices.Concat(files, licence, []File{authorities()}))
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	// A static program cannot load the C library's resolver.
	config := oci.Config{Entrypoint: []string{"/" + files[0].Path}, User: "65532:65532", Env: []string{"GODEBUG=netdns=go"}}
	if b.Version != "" {
		config.Labels = map[string]string{"org.opencontainers.image.version": b.Version}
	}
	configFile := &oci.ConfigFile{OS: b.OS, Architecture: b.Arch, RootFS: oci.RootFS{Type: "layers"}, Config: config}
	base, err := mutate.ConfigFile(empty.Image, configFile)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
}

// authorities are Mozilla's, as go.mod pins them. This machine's own may hold a company's or a proxy's.
func authorities() File {
	content := []byte("# From Mozilla's NSS trust store, under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/\n")
	for root := range bundle.Roots() {
		// The file cannot say that an authority is trusted only up to a date.
		if root.Constraint == nil {
			content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return File{Path: "etc/ssl/certs/ca-certificates.crt", Content: content}
}
