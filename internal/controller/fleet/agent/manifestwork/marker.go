package manifestwork

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
)

// marker is a work's annotation on an object. It goes there in the same write as the manifest, and nothing without it is ever deleted.
// An owner reference would let the garbage collector delete data with no question asked.
type marker struct {
	Work     string `json:"work"`
	Manager  string `json:"manager"`
	Digest   string `json:"digest"`
	Orphan   bool   `json:"orphan,omitempty"`
	Executor string `json:"executor,omitempty"`
}

func digestOf(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }

func (d *delivery) markerKey(work string) string {
	return api.WorkAnnotationPrefix + digestOf([]byte(d.recordName(work)))
}

func (d *delivery) markerFor(work *workv1.ManifestWork, it *item) (marker, error) {
	content, err := it.object.MarshalJSON()
	manager := workv1.DefaultFieldManager + "-" + digestOf([]byte(d.markerKey(work.Name)))
	return marker{work.Name, manager, digestOf(content), isOrphaned(work, it.ResourceIdentifier), executorOf(work)}, err
}

func (m marker) String() string {
	content, _ := json.Marshal(m)
	return string(content)
}

// markersOn returns the marker under the key, if there is one, and those of other works.
func markersOn(object *unstructured.Unstructured, key string) (own *marker, rivals map[string]marker) {
	if object == nil {
		return nil, nil
	}
	rivals = map[string]marker{}
	for found, value := range object.GetAnnotations() {
		var m marker
		switch {
		case !strings.HasPrefix(found, api.WorkAnnotationPrefix) || json.Unmarshal([]byte(value), &m) != nil:
		case found == key:
			own = &m
		default:
			rivals[found] = m
		}
	}
	return own, rivals
}

// annotate sets an annotation, or with no value removes it.
func annotate(object *unstructured.Unstructured, key, value string) {
	if value == "" {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
		return
	}
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}

// edit sends what the change does to the object, and fails if that has changed since it was read.
func edit(ctx context.Context, objects dynamic.ResourceInterface, live *unstructured.Unstructured, change func(*unstructured.Unstructured)) (*unstructured.Unstructured, error) {
	edited := live.DeepCopy()
	change(edited)
	if difference, err := client.MergeFrom(live).Data(edited); err != nil || string(difference) == "{}" {
		return live, err
	}
	patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err != nil {
		return nil, err
	}
	return objects.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
}
