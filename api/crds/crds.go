// Package crds embeds the CustomResourceDefinitions of every kind that berth serves.
package crds

import (
	"embed"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// All returns new copies of the definitions.
func All() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	definitions := make([]*apiextensionsv1.CustomResourceDefinition, len(entries))
	for i, entry := range entries {
		content, err := files.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(content, &definitions[i]); err != nil {
			return nil, fmt.Errorf("read %s: %w", entry.Name(), err)
		}
	}
	return definitions, nil
}

// Resources names what the definitions define, without the cost of reading them.
func Resources() []schema.GroupResource {
	// An embedded folder can always be read.
	entries, _ := files.ReadDir(".")
	resources := make([]schema.GroupResource, len(entries))
	for i, entry := range entries {
		resources[i].Group, resources[i].Resource, _ = strings.Cut(strings.TrimSuffix(entry.Name(), ".yaml"), "_")
	}
	return resources
}
