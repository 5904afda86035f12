package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

func TestAnEditThatFailsSendsNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	f.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {state: whole}}")
	// What the edit itself does not find must not be taken for the object having gone.
	for _, failure := range []error{errors.New("broken"), apierrors.NewNotFound(corev1.Resource("secrets"), "other")} {
		settings := harness.Find[corev1.ConfigMap](f, "settings")
		err := kube.Edit(t.Context(), f.Hub.Client, settings, func() error {
			settings.Data["state"] = "half edited"
			return failure
		})
		f.Must(harness.Equal("is the edit's error", errors.Is(err, failure), true))
		f.Must(harness.Equal("state", harness.Find[corev1.ConfigMap](f, "settings").Data["state"], "whole"))
	}
}
