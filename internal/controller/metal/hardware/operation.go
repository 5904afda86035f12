package hardware

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// ConsumeOperation removes the annotation. That comes before the operation is carried out, so that no kill can repeat it.
func (c *Clients) ConsumeOperation(ctx context.Context, object client.Object) error {
	return kube.Patch(ctx, c.Client, object, func() { delete(object.GetAnnotations(), metalv1.OperationAnnotation) })
}

// WarnDiscarded records an event about an operation that was not tried.
func (c *Clients) WarnDiscarded(object client.Object, operation metalv1.Operation, why string) {
	c.warn(object, "UnsupportedOperation", fmt.Sprintf("%q was discarded: %s", operation, why))
}

// WarnFailed records an event about an operation that the BMC did not carry out.
func (c *Clients) WarnFailed(object client.Object, operation metalv1.Operation, err error) {
	c.warn(object, "OperationFailed", fmt.Sprintf("%s: %v", operation, err))
}

func (c *Clients) warn(object client.Object, reason, note string) {
	c.Recorder.Record(events.Event{Regarding: object, Type: corev1.EventTypeWarning, Reason: reason, Action: "Operation", Note: note})
}
