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

// settleTimeout is how long waitUntilSettled goes on without progress.
const settleTimeout = 30 * time.Second

// waitUntilSettled returns the report once nothing in it is Pending, or once the number of Pending objects has stopped falling.
func waitUntilSettled(ctx context.Context, reader client.Reader, running controller.Selection, out io.Writer) (report.Report, error) {
	fewest := math.MaxInt
	progressedAt := time.Now()
	printedAt := time.Now()
	for {
		start := time.Now()
		tables, err := view.Report(ctx, reader, "", running)
		if err != nil {
			return nil, err
		}
		pending := tables.Count(status.StatePending)
		if pending < fewest {
			fewest = pending
			progressedAt = time.Now()
		}
		if pending == 0 || time.Since(progressedAt) > settleTimeout {
			return tables, nil
		}
		if time.Since(printedAt) > progressPeriod {
			fmt.Fprintf(out, "  working on %s\n", humanize.Count(pending, "object"))
			printedAt = time.Now()
		}
		if err := pauseAfterReport(ctx, 50*time.Millisecond, time.Since(start)); err != nil {
			return nil, err
		}
	}
}

func checkSettled(tables report.Report) error {
	failed := tables.Count(status.StateStalled)
	pending := tables.Count(status.StatePending)
	if failed+pending == 0 {
		return nil
	}
	return fmt.Errorf("not everything settled: %d Failed and %d Pending; the tables say why", failed, pending)
}
