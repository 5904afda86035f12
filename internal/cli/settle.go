package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/view"
)

const (
	// settlePatience is how long settle goes on without progress.
	settlePatience = 30 * time.Second
	progressPeriod = 5 * time.Second
)

// settle returns the report once nothing in it is Pending, or once what is has stopped getting fewer.
func settle(ctx context.Context, reader client.Reader, running controller.Selection, progress io.Writer) (report.Report, error) {
	fewest, progressed, told := math.MaxInt, time.Now(), time.Now()
	for {
		start := time.Now()
		tables, err := view.Report(ctx, reader, "", running)
		if err != nil {
			return nil, err
		}
		pending := tables.Count(status.StatePending)
		if pending < fewest {
			fewest, progressed = pending, time.Now()
		}
		if pending == 0 || time.Since(progressed) > settlePatience {
			return tables, nil
		}
		if time.Since(told) > progressPeriod {
			fmt.Fprintf(progress, "  working on %s\n", humanize.Count(pending, "object"))
			told = time.Now()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		// Reading everything is costly on a large hub, and must leave the controllers most of the time.
		case <-time.After(50*time.Millisecond + 5*time.Since(start)):
		}
	}
}
