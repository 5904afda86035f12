package kube

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrStale is for a caller that finds by itself that its read is old.
var ErrStale = errors.New("it has changed meanwhile")

// IsStale reports whether a write failed only because it was based on an old read.
func IsStale(err error) bool {
	return IsOnly(err, func(err error) bool { return isRefusedAsStale(err) || errors.Is(err, ErrStale) })
}

func isRefusedAsStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// IsOnly reports whether an error matches, and so do all that are joined in it. For errors.Is, any one of them is enough.
func IsOnly(err error, matches func(error) bool) bool {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if joined, isJoined := inner.(interface{ Unwrap() []error }); isJoined {
			return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !IsOnly(part, matches) })
		}
	}
	return err != nil && matches(err)
}

// StaleIfGone counts a write to an object that has just been deleted as a lost race.
func StaleIfGone(err error) error {
	isGoneOrStale := func(err error) bool { return apierrors.IsNotFound(err) || IsStale(err) }
	if !IsStale(err) && IsOnly(err, isGoneOrStale) {
		// Only the text is kept, so that no caller ignores it as NotFound.
		return fmt.Errorf("%w: %s", ErrStale, err.Error())
	}
	return err
}
