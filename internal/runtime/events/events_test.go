package events

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
)

func TestEventsAreDroppedOnlyWhileTheBacklogIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := events.NewFakeRecorder(4 * maxBacklog)
		recorder := limited(sent)
		rush := func() {
			for range 2 * maxBacklog {
				recorder.Record(Event{Regarding: &corev1.Pod{}})
			}
		}
		rush()
		time.Sleep(time.Second)
		rush()
		if got, want := len(sent.Events), maxBacklog+eventsPerSecond; got != want {
			t.Errorf("%d events were passed on, want %d", got, want)
		}
	})
}

func TestANoteStaysTextAndWithinTheLimitOfTheAPI(t *testing.T) {
	sent := events.NewFakeRecorder(1)
	limited(sent).Record(Event{Regarding: &corev1.Pod{}, Type: "Normal", Reason: "Seen", Note: "100%d " + strings.Repeat("😀", 1000)})
	note, isWhole := strings.CutPrefix(<-sent.Events, "Normal Seen ")
	if !isWhole || !strings.HasPrefix(note, "100%d 😀") || len(note) > 1024 {
		t.Errorf("the note has %d bytes: %.40s", len(note), note)
	}
}
