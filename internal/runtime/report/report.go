// Package report is the form in which areas tell people where their objects stand.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// Table holds the objects of one kind.
type Table struct {
	Title string
	Kind  string
	// Facts names the columns between an object's name and its state.
	Facts []string
	Rows  []Row
}

// Row is one object.
type Row struct {
	status.Outcome

	Namespace, Name string
	Facts           []string
	// Causes are the objects that it may be waiting for, the likeliest first.
	Causes []Ref
}

// WaitsFor adds a cause, unless that has no name.
func (r *Row) WaitsFor(kind, namespace, name string) *Row {
	if name != "" {
		r.Causes = append(r.Causes, Ref{kind, namespace, name})
	}
	return r
}

// Ref names an object.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefTo names an object of that kind.
func RefTo(kind string, object metav1.Object) Ref {
	return Ref{kind, object.GetNamespace(), object.GetName()}
}

func (r Ref) String() string { return r.Kind + " " + humanize.Name(r.Namespace, r.Name) }

// Compare orders by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(strings.Compare(r.Kind, other.Kind), strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Name, other.Name))
}

// Add appends an object, with a value for each of the table's facts.
func (t *Table) Add(object metav1.Object, outcome status.Outcome, facts ...string) *Row {
	if api.IsImporting(object) {
		// No controller sees it, and its status is the other cluster's.
		const unfinished = "its import is not finished: if that was cut short, apply the same files again"
		note := object.GetAnnotations()[api.ImportingLabel]
		outcome = status.Waiting("Importing", "%s", cmp.Or(note, unfinished))
	}
	t.Rows = append(t.Rows, Row{Outcome: outcome, Namespace: object.GetNamespace(), Name: object.GetName(), Facts: facts})
	return &t.Rows[len(t.Rows)-1]
}

// Report is every area's tables.
type Report []Table

// Rows returns the row of every object. If Gslbs of several API groups share a name, it is the row of the newest group.
func (r Report) Rows() map[Ref]Row {
	rows := map[Ref]Row{}
	for _, table := range r {
		for _, row := range slices.Backward(table.Rows) {
			rows[Ref{table.Kind, row.Namespace, row.Name}] = row
		}
	}
	return rows
}

// Count returns how many objects are in the state.
func (r Report) Count(state status.State) int {
	count := 0
	for _, table := range r {
		for _, row := range table.Rows {
			if row.State == state {
				count++
			}
		}
	}
	return count
}

// Print writes the tables that have rows.
func (r Report) Print(w io.Writer) {
	printed := false
	for _, table := range r {
		if len(table.Rows) == 0 {
			continue
		}
		if printed {
			fmt.Fprintln(w)
		}
		printed = true
		table.print(w)
	}
	if !printed {
		fmt.Fprintln(w, "Nothing is declared yet. Add objects with berth apply -f PATH.")
	}
}

func (t *Table) print(w io.Writer) {
	lines := [][]string{slices.Concat([]string{"name"}, t.Facts, []string{"state", "detail"})}
	for _, row := range t.Sorted() {
		name := humanize.Name(row.Namespace, row.Name)
		lines = append(lines, slices.Concat([]string{name}, row.Facts, []string{string(row.State), row.Message}))
	}
	fmt.Fprintln(w, t.Title)
	Columns(w, lines)
}

// Sorted returns the rows by namespace and name.
func (t *Table) Sorted() []Row {
	return slices.SortedFunc(slices.Values(t.Rows), func(a, b Row) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

// Item is a row as programs read it.
type Item struct {
	Subject

	Facts map[string]string `json:"facts"`
}

// Summary is a report as programs read it.
type Summary struct {
	// Settled is true when no object is Pending or Failed.
	Settled bool   `json:"settled"`
	Items   []Item `json:"items"`
}

// MarshalJSON writes the report as a Summary.
func (r Report) MarshalJSON() ([]byte, error) {
	summary := Summary{Settled: r.Count(status.StatePending)+r.Count(status.StateStalled) == 0, Items: []Item{}}
	for _, table := range r {
		for _, row := range table.Sorted() {
			facts := map[string]string{}
			for i, name := range table.Facts {
				facts[name] = row.Facts[i]
			}
			subject := Subject{Kind: table.Kind, Namespace: row.Namespace, Name: row.Name, Outcome: row.Outcome}
			summary.Items = append(summary.Items, Item{Subject: subject, Facts: facts})
		}
	}
	return json.Marshal(summary)
}

// Printer is a result that people read through Print, and programs as JSON.
type Printer interface{ Print(io.Writer) }

// Subject begins an explanation.
type Subject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	status.Outcome
}

// SubjectOf describes an object and where it stands.
func SubjectOf(kind string, object metav1.Object, outcome status.Outcome) Subject {
	return Subject{kind, object.GetNamespace(), object.GetName(), outcome}
}

// CurrentOutcome lets an explanation that begins with a Subject give its outcome.
func (s Subject) CurrentOutcome() status.Outcome { return s.Outcome }

// Print writes one line.
func (s Subject) Print(w io.Writer) {
	name := humanize.Name(s.Namespace, s.Name)
	state := Colour(w, s.State, string(s.State))
	fmt.Fprintf(w, "%s %s is %s (%s): %s\n", s.Kind, name, state, s.Reason, humanize.Printable(s.Message))
}
