package kube

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// eventBacklog is the size of client-go's own queue. Events are best effort, and more are dropped.
	eventBacklog = 1000
	maxEventNote = 250 // in characters, to stay within 1,024 bytes
	// An event waits for this much quiet, but no longer than maxEventDelay.
	eventQuiet    = 100 * time.Millisecond
	maxEventDelay = time.Second
)

// Event is something that happened to an object.
type Event struct {
	Regarding client.Object
	// Related is optional.
	Related                    client.Object
	Type, Reason, Action, Note string
}

// Events writes events in the gaps between a controller's own writes. With
// client-go's recorder they would take half of the API server in a rush.
type Events struct {
	client     client.Client
	controller string
	backlog    chan *eventsv1.Event
	busy       atomic.Bool
}

// NewEvents returns a writer that must be added to a manager.
func NewEvents(c client.Client, controller string) *Events {
	return &Events{client: c, controller: "berth.dev/" + controller, backlog: make(chan *eventsv1.Event, eventBacklog)}
}

// Add never blocks.
func (e *Events) Add(event Event) {
	regarding := referenceTo(event.Regarding)
	if regarding == nil {
		return
	}
	namespace := regarding.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	select {
	case e.backlog <- &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%.200s.%x", regarding.Name, time.Now().UnixNano())},
		EventTime:  metav1.NowMicro(),
		Regarding:  *regarding, Related: referenceTo(event.Related),
		Type: event.Type, Reason: event.Reason, Action: event.Action, Note: fmt.Sprintf("%.*s", maxEventNote, event.Note),
		ReportingController: e.controller, ReportingInstance: FieldOwner,
	}:
	default:
	}
}

func referenceTo(object client.Object) *corev1.ObjectReference {
	// This fails for nil, and for nothing else in Scheme.
	found, _ := reference.GetReference(Scheme, object)
	return found
}

// Yield says that the controller has just written, and may be about to write more.
func (e *Events) Yield() { e.busy.Store(true) }

// Start writes events until the context ends.
func (e *Events) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-e.backlog:
			for waited := time.Duration(0); e.busy.Swap(false) && waited < maxEventDelay && ctx.Err() == nil; waited += eventQuiet {
				time.Sleep(eventQuiet)
			}
			if err := e.client.Create(ctx, event); err != nil {
				log.FromContext(ctx).V(1).Info("Dropped an event", "reason", event.Reason, "error", err)
			}
		}
	}
}
