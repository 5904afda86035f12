package web

import (
	"encoding/json"
	"slices"

	"berth.dev/berth/internal/runtime/report"
)

// overview is the body of /api/overview.
type overview struct {
	report.View

	Tables []table `json:"tables"`
}

// table has each row as a list of namespace, name, state, message and the facts, since there may be tens of thousands.
type table struct {
	Title string     `json:"title"`
	Kind  string     `json:"kind"`
	Facts []string   `json:"facts"`
	Rows  [][]string `json:"rows"`
}

// encodeOverview sorts everything, so that the same objects give the same bytes, and so the same ETag.
func encodeOverview(tables report.Report, view *report.View) ([]byte, error) {
	o := overview{View: *view}
	o.Hosts = view.DistinctHosts()
	o.Placements = slices.SortedFunc(slices.Values(view.Placements), func(a, b report.Choice) int { return a.Compare(b.Ref) })
	o.Databases = slices.SortedFunc(slices.Values(view.Databases), func(a, b report.Database) int { return a.Compare(b.Ref) })
	for _, t := range tables {
		if len(t.Rows) == 0 {
			continue
		}
		compact := table{Title: t.Title, Kind: t.Kind, Facts: t.Facts}
		for _, row := range t.Sorted() {
			cells := []string{row.Namespace, row.Name, string(row.State), row.Message}
			compact.Rows = append(compact.Rows, append(cells, row.Facts...))
		}
		o.Tables = append(o.Tables, compact)
	}
	return json.Marshal(o)
}
