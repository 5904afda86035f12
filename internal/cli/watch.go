package cli

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// watchStatus prints the tables, and then a line for each object whose row changes. For programs it prints the whole again.
func watchStatus(cmd *cobra.Command, output *format, read func(context.Context) (report.Report, error)) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	var shown map[report.Ref]report.Row
	for trouble := ""; ; {
		start := time.Now()
		tables, err := read(ctx)
		rows := tables.Rows()
		switch now := time.Now().Format(time.TimeOnly); {
		case ctx.Err() != nil:
			return nil
		case err != nil && shown == nil:
			return err
		case err != nil:
			rows = shown
			if trouble != err.Error() {
				fmt.Fprintln(cmd.ErrOrStderr(), now, "The status cannot be read, and is tried again:", humanize.Printable(err.Error()))
			}
		case shown == nil || *output != "" && !reflect.DeepEqual(rows, shown):
			if *output == "yaml" {
				fmt.Fprintln(out, "---")
			}
			if err := output.print(cmd, tables); err != nil {
				return err
			}
		case *output == "":
			for _, ref := range slices.SortedFunc(maps.Keys(rows), report.Ref.Compare) {
				if row := rows[ref]; !reflect.DeepEqual(row, shown[ref]) {
					fmt.Fprintf(out, "%s  %s  %s  %s\n", now, ref, report.Paint(out, row.State, string(row.State)), humanize.Printable(row.Message))
				}
				delete(shown, ref)
			}
			for _, ref := range slices.SortedFunc(maps.Keys(shown), report.Ref.Compare) {
				fmt.Fprintf(out, "%s  %s  %s\n", now, ref, report.Paint(out, status.StatePending, "Gone"))
			}
		}
		shown, trouble = rows, fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return nil
		// Reading everything is costly on a large hub, and must leave the controllers most of the time.
		case <-time.After(500*time.Millisecond + 5*time.Since(start)):
		}
	}
}
