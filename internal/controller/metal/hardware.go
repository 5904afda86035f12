package metal

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// bmcWorkers is so high that BMCs which hang leave plenty for the rest. A worker that waits costs almost nothing.
	bmcWorkers = 1024
	// hardwareWriters keeps that many workers from flooding the API server.
	hardwareWriters = 8

	restPoll    = 2 * time.Minute
	troublePoll = 5 * time.Second
	powerPoll   = time.Second
)

// hardware is what the reconcilers of BMCs and of Servers share.
type hardware struct {
	client   client.Client
	live     client.Reader
	recorder *events.Recorder
	binder   *binder
	bmcs     redfish.Pool
	writes   chan struct{}
}

// write waits for one of the few turns at the API server.
func (h *hardware) write(do func() error) error {
	h.writes <- struct{}{}
	defer func() { <-h.writes }()
	h.binder.giveWay()
	return do()
}

func (h *hardware) patch(ctx context.Context, object client.Object, edit func()) error {
	return h.write(func() error { return kube.Patch(ctx, h.client, object, edit) })
}

// consumeOperation removes the annotation before the operation is carried out, so that no kill can repeat it.
func (h *hardware) consumeOperation(ctx context.Context, object client.Object) error {
	return h.patch(ctx, object, func() { delete(object.GetAnnotations(), metalv1.OperationAnnotation) })
}

func (h *hardware) serversBy(ctx context.Context, index, value string) ([]metalv1.Server, error) {
	var servers metalv1.ServerList
	err := h.client.List(ctx, &servers, client.MatchingFields{index: value})
	return servers.Items, err
}

func (h *hardware) warn(object client.Object, reason, note string) {
	h.recorder.Record(events.Event{Regarding: object, Type: corev1.EventTypeWarning, Reason: reason, Action: "Operation", Note: note})
}

// Start logs out of the BMCs that are no longer asked for, and of all when berth stops.
func (h *hardware) Start(ctx context.Context) error {
	for tick := time.Tick(restPoll); ; {
		select {
		case <-tick:
			h.bmcs.CloseIdle(ctx, 2*restPoll)
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			h.bmcs.CloseIdle(ctx, 0)
			return nil
		}
	}
}
