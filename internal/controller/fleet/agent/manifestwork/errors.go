package manifestwork

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/runtime/reconcile"
)

// refusedRetry is how soon a refused manifest is tried again. The cause may be on the member, such as data that someone then deletes.
const refusedRetry = 10 * time.Second

// applyErrors joins the errors of a work's manifests, for reconcile.Loop to decide when the next pass is.
func applyErrors(results []*workstatus.Result) error {
	var errs []error
	for _, result := range results {
		switch {
		case errors.Is(result.Err, workload.ErrRefused):
			errs = append(errs, reconcile.Stalled("ManifestRefused", "%s: %v", result.Title(), result.Err).After(refusedRetry))
		case result.Err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", result.Title(), result.Err))
		}
	}
	return errors.Join(errs...)
}

// severityOf says how much the error of a manifest counts against a rollout.
func severityOf(err error) workstatus.Severity {
	_, isWaiting := errors.AsType[reconcile.WaitingError](err)
	switch {
	case err == nil || isWaiting:
		return workstatus.SeverityNone
	case errors.Is(err, workload.ErrRefused) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return workstatus.SeverityPermanent
	}
	return workstatus.SeverityTransient
}
