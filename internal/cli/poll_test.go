package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitUntil(t *testing.T) {
	for name, c := range map[string]struct {
		doneAfter, interruptAfter time.Duration
		took                      time.Duration
		err                       string
		lines                     int
	}{
		"done at once": {interruptAfter: time.Hour},
		"a short wait": {doneAfter: time.Second, interruptAfter: time.Hour, took: time.Second},
		"a timeout":    {doneAfter: time.Hour, interruptAfter: time.Hour, took: 12200 * time.Millisecond, err: "after 12s: the cause", lines: 2},
		"an interrupt": {doneAfter: time.Hour, interruptAfter: 50 * time.Millisecond, took: 50 * time.Millisecond, err: "canceled"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer time.AfterFunc(c.interruptAfter, cancel).Stop()
			var out strings.Builder
			start := time.Now()
			err := waitUntil(ctx, 12*time.Second, &out, func() (string, error) {
				if time.Since(start) >= c.doneAfter {
					return "", nil
				}
				return "the cause", nil
			})
			if (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("%s: got %v, want %q", name, err, c.err)
			}
			if time.Since(start) != c.took || strings.Count(out.String(), "the cause\n") != c.lines {
				t.Errorf("%s: it took %s, and printed %q", name, time.Since(start), &out)
			}
		})
	}
}
