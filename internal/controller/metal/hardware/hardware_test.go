package hardware

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

func TestURLOf(t *testing.T) {
	for _, test := range []struct {
		protocol, scheme, address string
		// want is the URL, or the reason why there is none.
		want string
	}{
		{"Redfish", "", "192.0.2.1", "https://192.0.2.1:8000"},
		{"RedfishLocal", "", "2001:db8::1", "http://[2001:db8::1]:8000"},
		{"Redfish", "ftp", "192.0.2.1", "UnsupportedProtocol"},
		{"IPMI", "https", "192.0.2.1", "UnsupportedProtocol"},
		{"Redfish", "", "", "NoAddress"},
	} {
		protocol := metalv1.Protocol{Name: test.protocol, Scheme: test.scheme, Port: 8000}
		address, err := urlOf(metalv1.BMCAccess{Address: test.address, Protocol: protocol})
		if got := address + reconcile.OutcomeOf(err).Reason; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestAnErrorOfABMCIsAWaitUnlessBerthIsStopping(t *testing.T) {
	for want, err := range map[string]error{
		"AuthenticationFailed": &redfish.StatusError{Status: http.StatusForbidden},
		"InternalServerError":  &redfish.StatusError{Status: http.StatusInternalServerError},
		"UnknownError":         &redfish.StatusError{Status: http.StatusBadRequest},
		"ConnectionFailed":     io.EOF,
		"NoVirtualMedia":       redfish.ErrNoMedia,
		"":                     nil,
	} {
		if got := reconcile.OutcomeOf(WaitForBMC(t.Context(), err)).Reason; got != want {
			t.Errorf("%v: got %q, want %q", err, got, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := WaitForBMC(ctx, io.EOF); !errors.Is(err, context.Canceled) {
		t.Errorf("while stopping: %v", err)
	}
}
