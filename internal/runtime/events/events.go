// Package events records Kubernetes events, through client-go's recorder.
package events

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

const (
	// maxNote, in characters, keeps a note within the 1,024 bytes that the API accepts.
	maxNote = 250
	// With no limit, events would take half of the API server's writes while many objects change at once.
	eventsPerSecond = 50
	eventBurst      = 25
	// maxBacklog is how many events may wait to be sent. client-go has no limit: it keeps a goroutine for each
	// until it is sent, and a copy for some minutes after that, to find repeats.
	maxBacklog = 1000
)

// Event is something that happened to an object.
type Event struct {
	Regarding client.Object
	// Related is optional. Events that differ only in their notes count as repeats, so it has to tell such events apart.
	Related                    client.Object
	Type, Reason, Action, Note string
}

// Recorder sends events in the background, and counts repeats as a series.
type Recorder struct {
	recorder events.EventRecorder
	// backlog has a token for each event that may yet wait. They come back as fast as events are sent.
	backlog flowcontrol.PassiveRateLimiter
}

// NewRecorder returns one that works until the context ends.
func NewRecorder(ctx context.Context, config *rest.Config, controller string) (*Recorder, error) {
	config = rest.CopyConfig(config)
	config.QPS = eventsPerSecond
	config.Burst = eventBurst
	sink, err := eventsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: sink})
	context.AfterFunc(ctx, broadcaster.Shutdown)
	// Events are best effort. One that is refused, as in a namespace that is being deleted, is not worth a line in the log.
	if err := broadcaster.StartRecordingToSinkWithContext(logr.NewContext(ctx, logr.Discard())); err != nil {
		return nil, err
	}
	return limited(broadcaster.NewRecorder(kube.Scheme, "berth.dev/"+controller)), nil
}

func limited(recorder events.EventRecorder) *Recorder {
	return &Recorder{recorder: recorder, backlog: flowcontrol.NewTokenBucketPassiveRateLimiter(eventsPerSecond, maxBacklog)}
}

// Each returns a function that records the events which a decision finds between two versions of an object.
func Each[T any](r *Recorder, between func(before, after T) []Event) func(before, after T) {
	return func(before, after T) {
		for _, event := range between(before, after) {
			r.Record(event)
		}
	}
}

// Record never blocks. It drops the event if too many wait.
func (r *Recorder) Record(event Event) {
	if !r.backlog.TryAccept() {
		return
	}
	note := fmt.Sprintf("%.*s", maxNote, event.Note)
	r.recorder.Eventf(event.Regarding, event.Related, event.Type, event.Reason, event.Action, "%s", note)
}
