package redfish

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/stmcginnis/gofish/common"
)

// StatusError is an answer with an HTTP status of failure.
type StatusError struct {
	Status int
	Detail string
}

func (r *StatusError) Error() string {
	return fmt.Sprintf("the BMC answered %d %s%s", r.Status, http.StatusText(r.Status), r.Detail)
}

// StatusOf returns the HTTP status that caused the error, or 0.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*StatusError](simplifyError(err)); ok {
		return refusal.Status
	}
	return 0
}

// simplifyError unwraps gofish's errors, and drops what changes from try to try, such as port numbers.
func simplifyError(err error) error {
	if several, ok := errors.AsType[*common.CollectionError](err); ok {
		if uris := slices.Sorted(maps.Keys(several.Failures)); len(uris) > 0 {
			return simplifyError(several.Failures[uris[0]])
		}
	}
	if answer, ok := errors.AsType[*common.Error](err); ok && answer.HTTPReturnedStatusCode != 0 {
		refusal := &StatusError{Status: answer.HTTPReturnedStatusCode}
		// An answer to a login might quote the password.
		if refusal.Status != http.StatusUnauthorized && answer.Message != "" {
			refusal.Detail = fmt.Sprintf(": %.200s", answer.Message)
		}
		return refusal
	}
	if request, ok := errors.AsType[*url.Error](err); ok && request.Timeout() {
		return fmt.Errorf("the BMC did not answer within %s", requestTimeout)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach the BMC: %w", network.Err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: give the BMC's authority in protocol.caBundle, or set protocol.insecureSkipVerify", untrusted.Err)
	}
	return err
}

// isRequestError reports whether an HTTP status is about that one request, and not about the BMC or the credentials.
func isRequestError(status int) bool {
	return status == http.StatusBadRequest || (status > http.StatusForbidden && status < http.StatusInternalServerError)
}
