package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// checkIdentity checks the fields that are read before any server sees the object, and whose accessors hide a wrong type.
func (d Document) checkIdentity() error {
	if strings.HasPrefix(d.GetAPIVersion(), "kustomize.config.k8s.io/") {
		return d.Errorf("berth does not run kustomize: use kubectl kustomize FOLDER | berth apply -f -")
	}
	for _, key := range []string{"apiVersion", "kind"} {
		if err := d.require(d.Object, "", key); err != nil {
			return err
		}
	}
	if _, err := schema.ParseGroupVersion(d.GetAPIVersion()); err != nil {
		return d.FieldErrorf("apiVersion", "it has too many slashes: write GROUP/VERSION, as in apps/v1")
	}
	return d.checkMetadata()
}

func (d Document) checkMetadata() error {
	value, hasKey := d.Object["metadata"]
	metadata, isMap := value.(map[string]any)
	switch {
	case metadata["name"] == nil && d.Object["name"] != nil:
		return d.FieldErrorf("name", `unknown field "name": did you mean metadata.name? Check its indentation`)
	case metadata["name"] == nil && metadata["generateName"] != nil:
		return d.FieldErrorf("metadata.generateName", "an apply needs a fixed name: give metadata.name")
	case !hasKey:
		return d.missing(d.Object, "", "metadata")
	case !isMap && value != nil:
		return d.FieldErrorf("metadata", "%s", wrongType("object", value))
	}
	return cmp.Or(
		d.require(metadata, "metadata.", "name"),
		d.checkText("metadata.namespace", metadata["namespace"]),
		d.checkTexts("metadata.labels", metadata["labels"]),
		d.checkTexts("metadata.annotations", metadata["annotations"]),
	)
}

func (d Document) require(fields map[string]any, prefix, key string) error {
	if fields[key] == nil || fields[key] == "" {
		return d.missing(fields, prefix, key)
	}
	return d.checkText(prefix+key, fields[key])
}

func (d Document) missing(fields map[string]any, prefix, key string) error {
	if near := Nearest(key, slices.Collect(maps.Keys(fields))); near != "" && near != key {
		return d.FieldErrorf(prefix+near, "unknown field %q: did you mean %s?", near, key)
	}
	return d.FieldErrorf(prefix+key, "it is missing: add it")
}

func (d Document) checkText(path string, value any) error {
	if _, isText := value.(string); value != nil && !isText {
		return d.FieldErrorf(path, "%s", wrongType("string", value))
	}
	return nil
}

func (d Document) checkTexts(path string, value any) error {
	texts, isMap := value.(map[string]any)
	if value != nil && !isMap {
		return d.FieldErrorf(path, "%s", wrongType("object", value))
	}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		if err := d.checkText(path+"."+key, texts[key]); err != nil {
			return err
		}
	}
	return nil
}
