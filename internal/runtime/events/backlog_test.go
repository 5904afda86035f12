package events

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/tools/events"
)

type slowSink struct {
	events.EventSink

	answer chan struct{}
	asked  atomic.Int32
}

func (s *slowSink) Create(_ context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	s.asked.Add(1)
	<-s.answer
	return event, nil
}

func TestEventsAreDroppedOnlyWhileTheBacklogIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowSink{answer: make(chan struct{})}
		sink := newBoundedSink(server)
		create := func() {
			if _, err := sink.Create(t.Context(), &eventsv1.Event{}); err != nil {
				t.Error(err)
			}
		}
		for range 2 * maxBacklog {
			go create()
		}
		synctest.Wait()
		close(server.answer)
		synctest.Wait()
		create()
		if asked := server.asked.Load(); asked != maxBacklog+1 {
			t.Errorf("%d events were sent, want the backlog and the one after it", asked)
		}
	})
}
