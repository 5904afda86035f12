package apply

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/openapi"

	"berth.dev/berth/internal/manifest"
)

const metadataSchema = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"

// schemas reads the server's OpenAPI documents. They are large, and so are asked for only once something is refused.
type schemas struct {
	paths func() (map[string]openapi.GroupVersion, error)

	mu   sync.Mutex
	read map[schema.GroupVersion]openAPIDocument
}

// openAPIDocument is the document of one group and version. It is empty if the server gives none.
type openAPIDocument struct {
	named map[string]apiextensionsv1.JSONSchemaProps
	// kinds has the name of each one's schema.
	kinds map[schema.GroupVersionKind]string
}

func newSchemas(server openapi.Client) *schemas {
	return &schemas{paths: sync.OnceValues(server.Paths), read: map[schema.GroupVersion]openAPIDocument{}}
}

// of returns an empty schema, which finds nothing wrong, if the server publishes none for the kind.
func (s *schemas) of(it *item) manifest.Schema {
	if it.newKind == nil {
		document := s.document(it.GroupVersionKind().GroupVersion())
		return manifest.Schema{Root: document.named[document.kinds[it.GroupVersionKind()]], Named: document.named}
	}
	root := *it.newKind.schema
	root.Properties = maps.Clone(root.Properties)
	if root.Properties != nil {
		root.Properties["metadata"] = apiextensionsv1.JSONSchemaProps{Ref: new(metadataSchema)}
	}
	return manifest.Schema{Root: root, Named: s.document(apiextensionsv1.SchemeGroupVersion).named}
}

func (s *schemas) document(version schema.GroupVersion) openAPIDocument {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isRead := s.read[version]; !isRead {
		s.read[version] = s.fetch(version)
	}
	return s.read[version]
}

// fetch hides its errors, since without a schema a refusal is still reported in the server's own words.
func (s *schemas) fetch(version schema.GroupVersion) openAPIDocument {
	paths, _ := s.paths()
	source := paths[path.Join("apis", version.String())]
	if version.Group == "" {
		source = paths[path.Join("api", version.Version)]
	}
	if source == nil {
		return openAPIDocument{}
	}
	var document struct {
		Components struct {
			Schemas map[string]struct {
				apiextensionsv1.JSONSchemaProps

				Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
			}
		}
	}
	content, err := source.Schema(runtime.ContentTypeJSON)
	if err != nil || json.Unmarshal(content, &document) != nil {
		return openAPIDocument{}
	}
	p := openAPIDocument{named: map[string]apiextensionsv1.JSONSchemaProps{}, kinds: map[schema.GroupVersionKind]string{}}
	for _, name := range slices.Sorted(maps.Keys(document.Components.Schemas)) {
		p.named[name] = document.Components.Schemas[name].JSONSchemaProps
		for _, kind := range document.Components.Schemas[name].Kinds {
			p.kinds[schema.GroupVersionKind(kind)] = name
		}
	}
	return p
}
