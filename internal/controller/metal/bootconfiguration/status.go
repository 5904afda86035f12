package bootconfiguration

import (
	"errors"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// conditionImage is boot-operator's.
const conditionImage = "ImageValidation"

// withRecheck makes every error a WaitingError or StalledError with a delay, since neither registries nor Secrets are watched.
func withRecheck(err error) error {
	if stalled, is := errors.AsType[reconcile.StalledError](err); is {
		return stalled.After(recheckInterval)
	}
	if reconcile.IsFailure(err) {
		return reconcile.Waiting("FetchFailed", "the image cannot be fetched for now: %v", err).After(recheckInterval)
	}
	return err
}

// setStatus takes the result of a pass. The image is nil only if there is an error.
func setStatus(config *metalv1.ServerBootConfiguration, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage, err error) {
	config.Status.ClaimGeneration = claim.Generation
	config.Status.Image = resolved
	outcome := reconcile.OutcomeOf(err)
	switch {
	case err == nil:
		config.Status.State = metalv1.BootReady
		outcome = status.Ready("Fetched", "%s is %s", resolved.Name, resolved.Digest)
	case outcome.State == status.StateStalled:
		config.Status.State = metalv1.BootError
	default:
		config.Status.State = metalv1.BootPending
	}
	conditions := status.ConditionsOf(config, &config.Status.Conditions)
	conditions.Record(outcome)
	if config.Status.State != metalv1.BootError {
		conditions.Remove(conditionImage)
		return
	}
	conditions.Set(conditionImage, false, outcome.Reason, outcome.Message)
	if resolved != nil && !hasBooted(claim, resolved) {
		// The fix may be to push the tag again, so the digest is not pinned.
		config.Status.Image = nil
	}
}

func hasBooted(claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) bool {
	last := claim.Status.Boot
	return last != nil && last.Image != nil && last.Image.Digest == resolved.Digest
}
