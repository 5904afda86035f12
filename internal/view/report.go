// Package view is the read side: what berth status, explain and plan print, the page's content, and the metrics.
// It is the one place that joins what the areas say.
package view

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report says where every object stands, in one namespace or in all. What is left
// for a controller that is not among the running ones waits, and is not Pending.
func Report(ctx context.Context, reader client.Reader, namespace string, running controller.Selection) (report.Report, error) {
	tables, err := restoreReport(ctx, reader)
	if err != nil {
		return nil, err
	}
	for _, a := range controller.Areas {
		found, err := a.Report(ctx, reader, namespace)
		if meta.IsNoMatchError(err) {
			// A cluster may have only some of the APIs.
			continue
		} else if err != nil {
			return nil, err
		}
		for _, table := range found {
			for i, row := range table.Rows {
				if row.State == status.StatePending && !slices.Contains(running, a.Name) {
					table.Rows[i].Outcome = status.Waiting("ControllerOff", "--controllers leaves out %s", a.Name)
				}
			}
		}
		tables = append(tables, found...)
	}
	return tables, nil
}
