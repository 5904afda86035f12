package report

import (
	"io"
	"os"

	"golang.org/x/term"

	"berth.dev/berth/internal/runtime/status"
)

// IsTerminal reports whether a person looks at w as it is written.
func IsTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// stateColours are ANSI codes. Each is as long as that of the default colour, so that columns stay aligned.
var stateColours = map[status.State]string{
	status.StateReady:   "32",
	status.StateWaiting: "33",
	status.StatePending: "36",
	status.StateStalled: "31",
}

// Colour colours a text as that state, if w is a terminal.
func Colour(w io.Writer, state status.State, text string) string {
	if !IsTerminal(w) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	colour, known := stateColours[state]
	if !known {
		colour = "39"
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
