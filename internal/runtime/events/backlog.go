package events

import (
	"context"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/tools/events"
)

// maxBacklog is the size of client-go's own queue.
const maxBacklog = 1000

// boundedSink drops events while too many wait to be sent. client-go keeps a goroutine for each, with no limit.
type boundedSink struct {
	events.EventSink

	waiting chan struct{}
}

func newBoundedSink(sink events.EventSink) boundedSink {
	return boundedSink{EventSink: sink, waiting: make(chan struct{}, maxBacklog)}
}

// Create reports no error for an event that it drops, since client-go would try that again.
func (s boundedSink) Create(ctx context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	select {
	case s.waiting <- struct{}{}:
		defer func() { <-s.waiting }()
		return s.EventSink.Create(ctx, event)
	default:
		return event, nil
	}
}
