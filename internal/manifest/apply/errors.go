package apply

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/manifest"
)

// noise is what the API server says about its own workings.
var noise = regexp.MustCompile(`failed to create typed patch object \([^)]*\): (errors:\s*)?|Invalid value: "object": |` +
	`\S+ in version "\S+" cannot be handled as a \S+: (strict decoding error: )?`)

// isAboutContent tells a refusal of what a document says from one of who sends it, or a failure of the network.
func isAboutContent(err error) bool {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	// An apply that does not fit its schema counts as the server's own error.
	codes := []int32{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError}
	return isRefusal && slices.Contains(codes, refusal.ErrStatus.Code)
}

// diagnose gives a line to each invalid field. It prefers the schema's account to the server's,
// since the server stops at the first of some errors, suggests nothing, and may repeat a password.
func (it *item) diagnose(err error, schemas *schemas) error {
	if !isAboutContent(err) {
		return it.describeError(err)
	}
	violations := schemas.of(it).Violations(it.Object)
	if len(violations) == 0 {
		return it.describeError(err)
	}
	var errs []error
	for _, violation := range violations {
		errs = append(errs, it.FieldErrorf(violation.Path, "%s", violation.Message))
	}
	for _, cause := range causesOf(err) {
		// A patch that cannot be decoded is given whole, as the value of a field of that name.
		isListed := slices.ContainsFunc(violations, func(violation manifest.Violation) bool { return violation.Path == cause.Field })
		if cause.Field != "patch" && !isListed {
			errs = append(errs, it.describeCause(cause))
		}
	}
	return errors.Join(errs...)
}

// describeError puts the server's refusal after the document's place.
func (it *item) describeError(err error) error {
	if err == nil {
		return nil
	}
	var errs []error
	for _, cause := range causesOf(err) {
		errs = append(errs, it.describeCause(cause))
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	message := strings.ReplaceAll(noise.ReplaceAllString(err.Error(), ""), "\n  ", "; ")
	// That is how an apply names a list with a repeated or empty entry.
	if path, rest, hasPath := strings.Cut(message, ": "); hasPath && strings.HasPrefix(path, ".") {
		return it.FieldErrorf(path[1:], "%s", rest)
	}
	return it.Errorf("%s", message)
}

func (it *item) describeCause(cause metav1.StatusCause) error {
	message := strings.TrimPrefix(noise.ReplaceAllString(cause.Message, ""), "Invalid value: ")
	if message == "Required value" {
		message = "it is missing: add it"
	} else if cause.Type == metav1.CauseTypeTooLong {
		message += ": shorten it, or split it"
	}
	message = strings.Replace(message, cause.Field+" in body ", "it ", 1)
	// Both prefixes stand for the whole object.
	path := strings.TrimPrefix(strings.TrimPrefix(cause.Field, "<nil>"), "[]")
	return it.FieldErrorf(path, "%s", message)
}

func causesOf(err error) []metav1.StatusCause {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	if !isRefusal || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(refusal.ErrStatus.Details.Causes), func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "some validation rules were not checked")
	})
}
