package gslb

import (
	"context"
	"errors"
	"fmt"

	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

var errRestored = errors.New(restorehold.Outcome.Message)

// checkMayWriteParent comes before every write that reaches the parent zone. A restored hub may be a drill
// at another address, or from before a withdrawal. No cache is asked, since one may not know of the restore yet.
func (w *writer) checkMayWriteParent(ctx context.Context) error {
	if w.options.updater == nil && !w.options.externalDNS {
		return nil
	}
	record, err := restorehold.Find(ctx, w.cluster.GetAPIReader())
	if err != nil {
		return fmt.Errorf("see whether the hub was restored from a snapshot: %w", err)
	}
	if record.HoldsAll() {
		return errRestored
	}
	return nil
}

// parentNotWritten says why the parent zone was not written to. The reason is for any cause but a restore.
func parentNotWritten(reason string, err error) status.Outcome {
	if errors.Is(err, errRestored) {
		return restorehold.Outcome
	}
	return status.Waiting(reason, "%v", err)
}
