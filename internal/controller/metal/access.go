package metal

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	reasonBMCNotEnabled = "BMCNotEnabled"
	reasonAskingBMC     = "AskingBMC"
)

var askingBMC = status.Waiting(reasonAskingBMC, "its BMC has yet to answer")

// hindrance is an error that is a reason for an object's status, and no cause for a retry.
type hindrance struct{ status.Outcome }

func (h hindrance) Error() string { return h.Message }

// bmcFailure turns an error from a BMC into a hindrance, with metal-operator's reasons.
func bmcFailure(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if errors.Is(err, redfish.ErrNoMedia) {
		return hindrance{status.Waiting("NoVirtualMedia", "%v: change the claim's spec.boot.method", err)}
	}
	reason := "UnknownError"
	switch redfish.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		return hindrance{status.Waiting("AuthenticationFailed", "%v: check the BMCSecret", err)}
	case http.StatusInternalServerError:
		reason = "InternalServerError"
	case http.StatusServiceUnavailable, 0:
		reason = "ConnectionFailed"
	}
	return hindrance{status.Waiting(reason, "%v", err)}
}

// addressOf returns a BMC's own addresses, or its Endpoint's.
func addressOf(ctx context.Context, reader client.Reader, bmc *metalv1.BMC) (metalv1.EndpointSpec, error) {
	if bmc.Spec.EndpointRef == nil {
		return *cmp.Or(bmc.Spec.Access, &metalv1.EndpointSpec{}), nil
	}
	endpoint, err := kube.Find[metalv1.Endpoint](ctx, reader, "", bmc.Spec.EndpointRef.Name)
	if endpoint == nil {
		return metalv1.EndpointSpec{}, cmp.Or[error](err, hindrance{status.Waiting("EndpointNotFound", "Endpoint %s does not exist", bmc.Spec.EndpointRef.Name)})
	}
	return endpoint.Spec, nil
}

func accessToBMC(ctx context.Context, reader client.Reader, bmc *metalv1.BMC) (redfish.Access, error) {
	address, err := addressOf(ctx, reader, bmc)
	if err != nil {
		return redfish.Access{}, err
	}
	access, err := accessTo(ctx, reader, metalv1.BMCAccess{Address: address.IP, BMCSecretRef: bmc.Spec.BMCSecretRef, Protocol: bmc.Spec.Protocol})
	access.ServerName = bmc.Spec.Hostname
	return access, err
}

func accessToServer(ctx context.Context, reader client.Reader, server *metalv1.Server) (none redfish.Access, err error) {
	switch {
	case server.Spec.BMCRef == nil && server.Spec.BMC == nil:
		return none, hindrance{status.Waiting("NoBMC", "give it bmcRef or bmc, or annotate it with berth.dev/inventory-only=true")}
	case server.Spec.BMCRef == nil:
		return accessTo(ctx, reader, *server.Spec.BMC)
	}
	name := server.Spec.BMCRef.Name
	switch bmc, err := kube.Find[metalv1.BMC](ctx, reader, "", name); {
	case err != nil:
		return none, err
	case bmc == nil:
		return none, hindrance{status.Waiting("BMCNotFound", "BMC %s does not exist", name)}
	case bmc.Status.State != metalv1.BMCEnabled:
		return none, hindrance{status.Waiting(reasonBMCNotEnabled, "BMC %s is not Enabled: %s", name, bmcConditions(bmc).Outcome().Message)}
	default:
		return accessToBMC(ctx, reader, bmc)
	}
}

func accessTo(ctx context.Context, reader client.Reader, spec metalv1.BMCAccess) (none redfish.Access, err error) {
	protocol := spec.Protocol
	usual, known := map[string]string{"Redfish": "https", "RedfishLocal": "http", "RedfishWithRegistryPatch": "http"}[protocol.Name]
	scheme := cmp.Or(protocol.Scheme, usual)
	switch {
	case !known:
		return none, hindrance{status.Stalled("UnsupportedProtocol", "berth does not speak %q: set protocol.name to Redfish", protocol.Name)}
	case scheme != "https" && scheme != "http":
		return none, hindrance{status.Stalled("UnsupportedProtocol", "protocol.scheme is %q: use https or http", scheme)}
	case spec.Address == "":
		return none, hindrance{status.Stalled("NoAddress", "it has no address: give the BMC's IP")}
	}
	secret, err := kube.Find[metalv1.BMCSecret](ctx, reader, "", spec.BMCSecretRef.Name)
	if err != nil {
		return none, err
	}
	secret = cmp.Or(secret, &metalv1.BMCSecret{})
	entry := func(key string) string { return cmp.Or(string(secret.Data[key]), secret.StringData[key]) }
	if entry("username") == "" || entry("password") == "" {
		return none, hindrance{status.Waiting("NoCredentials", "BMCSecret %s must exist, with a username and a password", spec.BMCSecretRef.Name)}
	}
	return redfish.Access{
		URL:      scheme + "://" + net.JoinHostPort(spec.Address, strconv.Itoa(int(protocol.Port))),
		Username: entry("username"), Password: entry("password"),
		CABundle: protocol.CABundle, Insecure: protocol.InsecureSkipVerify,
	}, nil
}
