package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// WaitingError says that an object waits for something outside berth. A Controller puts it into the status. It is not logged.
type WaitingError struct {
	Reason, Message string
	// Delay is when to look again. It is zero if a watch announces the end of the wait.
	Delay time.Duration
}

// Waiting returns a WaitingError.
func Waiting(reason, format string, args ...any) WaitingError {
	return WaitingError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e WaitingError) Error() string { return e.Message }

// After sets the delay.
func (e WaitingError) After(delay time.Duration) WaitingError {
	e.Delay = delay
	return e
}

// StalledError says that nothing will happen until someone edits an object. It goes into the status, and is not logged.
type StalledError struct {
	Reason, Message string
	// Delay is when to look again. It is zero if a watch announces the edit.
	Delay time.Duration
}

// Stalled returns a StalledError. Its message names the mistake and the fix.
func Stalled(reason, format string, args ...any) StalledError {
	return StalledError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e StalledError) Error() string { return e.Message }

// After sets the delay.
func (e StalledError) After(delay time.Duration) StalledError {
	e.Delay = delay
	return e
}

// ErrorFor turns the result of a decision into a step's error. It is nil for an outcome that is Ready or empty.
func ErrorFor(outcome status.Outcome) error {
	switch outcome.State {
	case "", status.StateReady:
		return nil
	case status.StateStalled:
		return StalledError{Reason: outcome.Reason, Message: outcome.Message}
	}
	return WaitingError{Reason: outcome.Reason, Message: outcome.Message}
}

// OutcomeOf says where an error leaves an object. Of joined errors, a failure counts before all others, and else the first does.
// It is empty for nil.
func OutcomeOf(err error) status.Outcome {
	if failure := failureIn(err); failure != nil {
		return status.Retrying(failure)
	}
	for _, part := range parts(err) {
		if waiting, is := errors.AsType[WaitingError](part); is {
			return status.Outcome{State: status.StateWaiting, Reason: waiting.Reason, Message: waiting.Message}
		}
		if stalled, is := errors.AsType[StalledError](part); is {
			return status.Outcome{State: status.StateStalled, Reason: stalled.Reason, Message: stalled.Message}
		}
	}
	return status.Outcome{}
}

// WaitOrStallIn returns the stall in an error, or else the wait, also where a failure is joined to it. It is empty if there is neither.
func WaitOrStallIn(err error) status.Outcome {
	if stalled, is := errors.AsType[StalledError](err); is {
		return OutcomeOf(stalled)
	}
	if waiting, is := errors.AsType[WaitingError](err); is {
		return OutcomeOf(waiting)
	}
	return status.Outcome{}
}

// IsFailure reports whether an error, or one that is joined in it, is neither a WaitingError nor a StalledError.
func IsFailure(err error) bool { return failureIn(err) != nil }

// IsInterrupted reports whether a pass has failed only by losing a race, or because berth is stopping. That is not logged.
func IsInterrupted(err error) bool {
	return kube.IsOnly(failureIn(err), func(part error) bool { return kube.IsStale(part) || errors.Is(part, context.Canceled) })
}

// failureIn leaves out the waits and stalls, so that one which is joined to a lost race does not make that a real failure.
func failureIn(err error) error {
	all := parts(err)
	var failures []error
	for _, part := range all {
		if _, isExpected := delayOf(part); !isExpected {
			failures = append(failures, part)
		}
	}
	if len(failures) == len(all) {
		return err
	}
	return errors.Join(failures...)
}

func delayOf(err error) (delay time.Duration, isWaitingOrStalled bool) {
	if waiting, is := errors.AsType[WaitingError](err); is {
		return waiting.Delay, true
	}
	stalled, is := errors.AsType[StalledError](err)
	return stalled.Delay, is
}

// parts takes joined errors apart, to any depth.
func parts(err error) []error {
	if err == nil {
		return nil
	}
	joined, isJoined := errors.AsType[joinedError](err)
	if !isJoined {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, parts(part)...)
	}
	return all
}

type joinedError interface {
	error
	Unwrap() []error
}
