// Package view is the read side: what berth status, explain and plan print, the page's content, and the metrics.
// It is the one place that joins what the areas say.
package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report says where every object stands, in one namespace or in all.
// An object whose controller is not among the running ones is reported as Waiting, where it would be Pending.
// If the user may not list some kinds, it returns the rest beside a PartialError.
func Report(ctx context.Context, reader client.Reader, namespace string, running controller.Selection) (report.Report, error) {
	var partial PartialError
	all, err := restoreReport(ctx, reader)
	if err != nil {
		return nil, err
	}
	for _, area := range controller.Areas {
		tables, err := area.Report(ctx, reader, namespace)
		if meta.IsNoMatchError(err) {
			// A cluster may have only some of the APIs.
			continue
		}
		if refusal, isRefusal := errors.AsType[*apierrors.StatusError](err); isRefusal && apierrors.IsForbidden(refusal) {
			partial.Resources = append(partial.Resources, cmp.Or(ptr.Deref(refusal.ErrStatus.Details, metav1.StatusDetails{}).Kind, area.Name))
			tables = slices.DeleteFunc(tables, func(table report.Table) bool { return len(table.Rows) == 0 })
		} else if err != nil {
			return nil, err
		}
		if !slices.Contains(running, area.Name) {
			markControllerOff(tables, area.Name)
		}
		all = append(all, tables...)
	}
	if len(partial.Resources) > 0 {
		return all, partial
	}
	return all, nil
}

// PartialError names, for each area that a report lacks, the first kind that the user may not list.
type PartialError struct{ Resources []string }

func (e PartialError) Error() string { return "you may not list " + strings.Join(e.Resources, ", ") }

func markControllerOff(tables []report.Table, area string) {
	for _, table := range tables {
		for i, row := range table.Rows {
			if row.State == status.StatePending {
				table.Rows[i].Outcome = status.Waiting("ControllerOff", "--controllers leaves out %s", area)
			}
		}
	}
}
