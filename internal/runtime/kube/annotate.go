package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Annotate sets one annotation, or removes it if the value is empty. Unlike [Patch], it cannot conflict with another write,
// so the object needs only its name. The server's answer overwrites the object.
func Annotate(ctx context.Context, c client.Client, object client.Object, key, value string) error {
	// In a merge patch, null removes a key.
	annotations := map[string]*string{key: nil}
	if value != "" {
		annotations[key] = &value
	}
	encoded, err := json.Marshal(annotations)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, encoded)
	return c.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
}
