// Package events records Kubernetes events, through client-go's recorder.
package events

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

const (
	// maxNote, in characters, keeps a note within the 1,024 bytes that the API accepts.
	maxNote = 250
	// With no limit, events would take half of the API server's writes while many objects change at once.
	eventsPerSecond = 50
	eventBurst      = 25
)

// Event is something that happened to an object.
type Event struct {
	Regarding client.Object
	// Related is optional. Events that differ only in their notes count as repeats, so it has to tell such events apart.
	Related                    client.Object
	Type, Reason, Action, Note string
}

// Recorder sends events in the background, and counts repeats as a series.
type Recorder struct{ recorder events.EventRecorder }

// NewRecorder returns one that works until the context ends.
func NewRecorder(ctx context.Context, config *rest.Config, controller string) (*Recorder, error) {
	config = rest.CopyConfig(config)
	config.QPS = eventsPerSecond
	config.Burst = eventBurst
	sink, err := eventsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	broadcaster := events.NewBroadcaster(newBoundedSink(&events.EventSinkImpl{Interface: sink}))
	context.AfterFunc(ctx, broadcaster.Shutdown)
	// Events are best effort. One that is refused, as in a namespace that is being deleted, is not worth a line in the log.
	if err := broadcaster.StartRecordingToSinkWithContext(logr.NewContext(ctx, logr.Discard())); err != nil {
		return nil, err
	}
	return &Recorder{broadcaster.NewRecorder(kube.Scheme, "berth.dev/"+controller)}, nil
}

// Record never blocks.
func (r *Recorder) Record(event Event) {
	note := fmt.Sprintf("%.*s", maxNote, event.Note)
	r.recorder.Eventf(event.Regarding, event.Related, event.Type, event.Reason, event.Action, "%s", note)
}
