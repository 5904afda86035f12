package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// Columns writes an indented table whose first line is its heading.
func Columns(w io.Writer, lines [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, line := range lines {
		cells := make([]string, len(line))
		for j, cell := range line {
			switch {
			case i == 0:
				cells[j] = strings.ToUpper(humanize.Printable(cell))
			case cell == "":
				cells[j] = "-"
			default:
				cells[j] = humanize.Printable(cell)
			}
			if lines[0][j] == "state" {
				cells[j] = Colour(w, status.State(cell), cells[j])
			}
		}
		fmt.Fprintln(table, "  "+strings.Join(cells, "\t"))
	}
	_ = table.Flush()
}
