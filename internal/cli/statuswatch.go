package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// watchStatus prints the report, and then each change to it, until the context ends.
func watchStatus(cmd *cobra.Command, output *outputFormat, read func(context.Context) (report.Report, error)) error {
	ctx := cmd.Context()
	w := statusWatcher{cmd: cmd, output: output}
	for {
		start := time.Now()
		tables, err := read(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := w.update(tables, err); err != nil {
			return err
		}
		if pauseAfterReport(ctx, 500*time.Millisecond, time.Since(start)) != nil {
			return nil
		}
	}
}

// statusWatcher remembers what berth status --watch has printed.
type statusWatcher struct {
	cmd    *cobra.Command
	output *outputFormat
	// shown is nil until the first report.
	shown     map[report.Ref]report.Row
	lastError string
}

// update prints a line for each row that has changed or, with -o, the whole report again.
// Only a failure of the first read ends the watch. A later one is printed once, for as long as it lasts.
func (w *statusWatcher) update(tables report.Report, readErr error) error {
	now := time.Now().Format(time.TimeOnly)
	if readErr != nil {
		if w.shown == nil {
			return readErr
		}
		if w.lastError != readErr.Error() {
			w.lastError = readErr.Error()
			fmt.Fprintln(w.cmd.ErrOrStderr(), now, "The status cannot be read, and is tried again:", humanize.Printable(w.lastError))
		}
		return nil
	}
	w.lastError = ""
	before := w.shown
	w.shown = tables.Rows()
	switch {
	case reflect.DeepEqual(before, w.shown):
		return nil
	case before != nil && *w.output == formatText:
		printChangedRows(w.cmd.OutOrStdout(), now, before, w.shown)
		return nil
	case *w.output == formatYAML:
		fmt.Fprintln(w.cmd.OutOrStdout(), "---")
	}
	return w.output.print(w.cmd, tables)
}

func printChangedRows(out io.Writer, now string, before, after map[report.Ref]report.Row) {
	for _, ref := range slices.SortedFunc(maps.Keys(after), report.Ref.Compare) {
		if row := after[ref]; !reflect.DeepEqual(row, before[ref]) {
			state := report.Colour(out, row.State, string(row.State))
			fmt.Fprintf(out, "%s  %s  %s  %s\n", now, ref, state, humanize.Printable(row.Message))
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(before), report.Ref.Compare) {
		if _, remains := after[ref]; !remains {
			fmt.Fprintf(out, "%s  %s  %s\n", now, ref, report.Colour(out, status.StatePending, "Gone"))
		}
	}
}
