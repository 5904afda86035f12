package cli

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

func TestStatusWatchPrintsEachChangeAndEachFailureOnce(t *testing.T) {
	same := report.Row{Name: "same", Outcome: status.Ready("Bound", "bound")}
	waiting := report.Row{Name: "web", Outcome: status.Waiting("NoServerFree", "none free")}
	ready := report.Row{Name: "web", Outcome: same.Outcome}
	away := errors.New("away")
	const failure = "TIME The status cannot be read, and is tried again: away\n"

	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		w := statusWatcher{cmd: &cobra.Command{}, output: new(formatText)}
		w.cmd.SetOut(&out)
		w.cmd.SetErr(&out)
		if err := w.update(nil, away); !errors.Is(err, away) {
			t.Fatalf("a failure of the first read gave %v", err)
		}
		if err := w.update(report.Report{{Kind: "Claim", Rows: []report.Row{same, waiting}}}, nil); err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			rows []report.Row
			err  error
			want string
		}{
			{rows: []report.Row{same, waiting}},
			{err: away, want: failure},
			{err: away},
			{rows: []report.Row{same, ready}, want: "TIME  Claim web  Ready  bound\n"},
			{err: away, want: failure},
			{rows: []report.Row{same}, want: "TIME  Claim web  Gone\n"},
		} {
			out.Reset()
			err := w.update(report.Report{{Kind: "Claim", Rows: step.rows}}, step.err)
			want := strings.Replace(step.want, "TIME", time.Now().Format(time.TimeOnly), 1)
			if err != nil || out.String() != want {
				t.Errorf("step %d: got %q and %v, want %q", i, &out, err, want)
			}
		}
	})
}
