package view

import (
	"encoding/json"
	"fmt"
	"io"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"berth.dev/berth/internal/runtime/report"
)

// Explanation says why an object is as it is.
type Explanation struct {
	report.Subject

	// Detail is nil unless the kind has more to say than its state. It prints the subject itself.
	Detail report.Printer
	// WaitsFor leads from the object to the root of its wait.
	WaitsFor []report.Subject
}

// Print writes the object's own explanation, and then what it waits for.
func (e *Explanation) Print(w io.Writer) {
	if e.Detail != nil {
		e.Detail.Print(w)
	} else {
		e.Subject.Print(w)
	}
	for i, cause := range e.WaitsFor {
		if i == 0 {
			fmt.Fprintln(w, "\nIt waits for:")
		}
		fmt.Fprintf(w, "%*s", 2*i+2, "")
		cause.Print(w)
	}
}

// MarshalJSON adds waitsFor to the fields of the detail.
func (e *Explanation) MarshalJSON() ([]byte, error) {
	var first report.Printer = e.Subject
	if e.Detail != nil {
		first = e.Detail
	}
	own, err := json.Marshal(first)
	if err != nil {
		return nil, err
	}
	chain, err := json.Marshal(map[string][]report.Subject{"waitsFor": e.WaitsFor})
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(own, chain)
}
