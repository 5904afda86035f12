package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// progressPeriod is how often a long wait says what it is for.
const progressPeriod = 5 * time.Second

// progress prints what a long wait is for.
type progress struct {
	out       io.Writer
	started   time.Time
	printedAt time.Time
	printed   string
}

func newProgress(out io.Writer) *progress {
	now := time.Now()
	return &progress{out: out, started: now, printedAt: now}
}

func (p *progress) elapsed() time.Duration { return time.Since(p.started) }

// step prints a new state at once, and repeats an unchanged one at each progressPeriod.
func (p *progress) step(state string) {
	if state != p.printed {
		p.print(state)
		return
	}
	p.waiting(state)
}

// waiting prints the state at each progressPeriod, and so is silent during a short wait.
func (p *progress) waiting(state string) {
	if time.Since(p.printedAt) > progressPeriod {
		p.print(state)
	}
}

func (p *progress) print(state string) {
	p.printed = state
	p.printedAt = time.Now()
	fmt.Fprintf(p.out, "  %4.0f s  %s\n", p.elapsed().Seconds(), humanize.Printable(state))
}

// showProgress shows on a terminal that a slow step goes on, until the function that it returns is called.
func showProgress(out io.Writer, state string) (stop func()) {
	if !report.IsTerminal(out) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	progress := newProgress(out)
	go wait.UntilWithContext(ctx, func(context.Context) { progress.waiting(state) }, time.Second)
	return cancel
}
