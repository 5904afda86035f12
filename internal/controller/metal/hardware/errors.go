package hardware

import (
	"context"
	"errors"
	"net/http"

	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

// WaitForBMC turns an error from a BMC into a WaitingError, with metal-operator's reasons.
// It returns the context's error if that has ended, and otherwise nil for nil.
func WaitForBMC(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		return nil
	case errors.Is(err, redfish.ErrNoMedia):
		return reconcile.Waiting("NoVirtualMedia", "%v: change the claim's spec.boot.method", err)
	}
	switch redfish.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		return reconcile.Waiting("AuthenticationFailed", "%v: check the BMCSecret", err)
	case http.StatusInternalServerError:
		return reconcile.Waiting("InternalServerError", "%v", err)
	case http.StatusServiceUnavailable, 0:
		return reconcile.Waiting("ConnectionFailed", "%v", err)
	}
	return reconcile.Waiting("UnknownError", "%v", err)
}
