package kube

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// patchRecorder has the last patch that it was sent.
type patchRecorder struct {
	client.Client

	sent []byte
}

func (r *patchRecorder) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	var err error
	r.sent, err = patch.Data(object)
	return err
}

func TestAnnotateSendsOneKeyAsText(t *testing.T) {
	for value, want := range map[string]string{
		"":         `{"metadata":{"annotations":{"key":null}}}`,
		"null":     `{"metadata":{"annotations":{"key":"null"}}}`,
		"a\"b\x01": `{"metadata":{"annotations":{"key":"a\"b\u0001"}}}`,
	} {
		recorder := &patchRecorder{}
		if err := Annotate(t.Context(), recorder, podAt("a@1"), "key", value); err != nil || string(recorder.sent) != want {
			t.Errorf("%q: it sends %s, want %s: %v", value, recorder.sent, want, err)
		}
	}
}
