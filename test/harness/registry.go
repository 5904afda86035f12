package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Layers holds the content of a boot image by layer type, such as kernel.
type Layers map[string]string

// PushBootImage pushes an index with an image for each architecture, and returns its digest.
func PushBootImage(t testing.TB, image string, byArchitecture map[string]Layers, options ...remote.Option) string {
	t.Helper()
	var index oci.ImageIndex = empty.Index
	for architecture, layers := range byArchitecture {
		one := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
		for layerType, content := range layers {
			var err error
			one, err = mutate.AppendLayers(one, static.NewLayer([]byte(content), types.MediaType("application/vnd.ironcore.image."+layerType)))
			Must(t, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        mutate.ConfigMediaType(one, types.OCIConfigJSON),
			Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	reference, err := name.ParseReference(image)
	Must(t, err)
	digest, err := index.Digest()
	Must(t, err, remote.WriteIndex(reference, index, options...))
	return digest.String()
}

// Registry is an OCI registry on loopback that counts what it serves.
type Registry struct {
	Host string

	mu    sync.Mutex
	reads map[string]int
}

// NewRegistry serves until the test ends. Intercept may be nil, and reports whether it has answered the request itself.
func NewRegistry(t testing.TB, intercept func(http.ResponseWriter, *http.Request) bool) *Registry {
	r := &Registry{reads: map[string]int{}}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			r.mu.Lock()
			r.reads[request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:]]++
			r.mu.Unlock()
		}
		if intercept == nil || !intercept(w, request) {
			handler.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Digest is that of a layer with the content.
func Digest(content string) string {
	digest, _, _ := oci.SHA256(strings.NewReader(content))
	return digest.String()
}

// Reads says how often a blob or a manifest was fetched, by its digest or tag.
func (r *Registry) Reads(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reads[name]
}
