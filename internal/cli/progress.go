package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// progress says what a long wait is for.
type progress struct {
	out           io.Writer
	started, told time.Time
	last          string
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, started: time.Now(), told: time.Now()}
}

// step tells each new state at once.
func (p *progress) step(state string) {
	if state != p.last {
		p.told = time.Time{}
	}
	p.waiting(state)
}

// waiting is silent during a short wait.
func (p *progress) waiting(state string) {
	if time.Since(p.told) > progressPeriod {
		p.told, p.last = time.Now(), state
		fmt.Fprintf(p.out, "  %4.0f s  %s\n", time.Since(p.started).Seconds(), humanize.Printable(state))
	}
}

// tellWhile shows a person that a slow step goes on, until the function that it returns is called.
func tellWhile(out io.Writer, state string) (done func()) {
	if !report.IsTerminal(out) {
		return func() {}
	}
	stop, p := make(chan struct{}), newProgress(out)
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Second):
				p.waiting(state)
			}
		}
	}()
	return sync.OnceFunc(func() { close(stop) })
}
