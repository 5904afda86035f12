package hardware

import (
	"cmp"
	"context"
	"net"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonBMCNotEnabled is the reason of a Server that waits for its BMC object to be Enabled.
const ReasonBMCNotEnabled = "BMCNotEnabled"

// defaultSchemes has the protocols that berth speaks.
var defaultSchemes = map[string]string{"Redfish": "https", "RedfishLocal": "http", "RedfishWithRegistryPatch": "http"}

// AddressOf returns a BMC's own addresses, or its Endpoint's.
func AddressOf(ctx context.Context, reader client.Reader, bmc *metalv1.BMC) (metalv1.EndpointSpec, error) {
	ref := bmc.Spec.EndpointRef
	if ref == nil {
		return *cmp.Or(bmc.Spec.Access, &metalv1.EndpointSpec{}), nil
	}
	endpoint, err := kube.Find[metalv1.Endpoint](ctx, reader, "", ref.Name)
	if err != nil {
		return metalv1.EndpointSpec{}, err
	}
	if endpoint == nil {
		return metalv1.EndpointSpec{}, reconcile.Waiting("EndpointNotFound", "Endpoint %s does not exist", ref.Name)
	}
	return endpoint.Spec, nil
}

// AccessToBMC returns the address and credentials of a BMC.
func AccessToBMC(ctx context.Context, reader client.Reader, bmc *metalv1.BMC) (redfish.Access, error) {
	address, err := AddressOf(ctx, reader, bmc)
	if err != nil {
		return redfish.Access{}, err
	}
	spec := metalv1.BMCAccess{Address: address.IP, BMCSecretRef: bmc.Spec.BMCSecretRef, Protocol: bmc.Spec.Protocol}
	access, err := resolveAccess(ctx, reader, spec)
	if err != nil {
		return redfish.Access{}, err
	}
	access.ServerName = bmc.Spec.Hostname
	return access, nil
}

// AccessToServer returns the address and credentials of the BMC that a server names, or has inline.
func AccessToServer(ctx context.Context, reader client.Reader, server *metalv1.Server) (redfish.Access, error) {
	switch {
	case server.Spec.BMCRef == nil && server.Spec.BMC == nil:
		return redfish.Access{}, reconcile.Waiting("NoBMC", "give it bmcRef or bmc, or annotate it with berth.dev/inventory-only=true")
	case server.Spec.BMCRef == nil:
		return resolveAccess(ctx, reader, *server.Spec.BMC)
	}
	name := server.Spec.BMCRef.Name
	bmc, err := kube.Find[metalv1.BMC](ctx, reader, "", name)
	switch {
	case err != nil:
		return redfish.Access{}, err
	case bmc == nil:
		return redfish.Access{}, reconcile.Waiting("BMCNotFound", "BMC %s does not exist", name)
	case bmc.Status.State != metalv1.BMCEnabled:
		cause := status.ConditionsOf(bmc, &bmc.Status.Conditions).Outcome()
		return redfish.Access{}, reconcile.Waiting(ReasonBMCNotEnabled, "BMC %s is not Enabled: %s", name, cause.Message)
	}
	return AccessToBMC(ctx, reader, bmc)
}

func resolveAccess(ctx context.Context, reader client.Reader, spec metalv1.BMCAccess) (redfish.Access, error) {
	address, err := urlOf(spec)
	if err != nil {
		return redfish.Access{}, err
	}
	name := spec.BMCSecretRef.Name
	secret, err := kube.Find[metalv1.BMCSecret](ctx, reader, "", name)
	if err != nil {
		return redfish.Access{}, err
	}
	access := redfish.Access{
		URL:      address,
		Username: secretValue(secret, "username"),
		Password: secretValue(secret, "password"),
		CABundle: spec.Protocol.CABundle,
		Insecure: spec.Protocol.InsecureSkipVerify,
	}
	if access.Username == "" || access.Password == "" {
		return redfish.Access{}, reconcile.Waiting("NoCredentials", "BMCSecret %s must exist, with a username and a password", name)
	}
	return access, nil
}

func urlOf(spec metalv1.BMCAccess) (string, error) {
	protocol := spec.Protocol
	defaultScheme, isKnown := defaultSchemes[protocol.Name]
	scheme := cmp.Or(protocol.Scheme, defaultScheme)
	switch {
	case !isKnown:
		return "", reconcile.Stalled("UnsupportedProtocol", "berth does not speak %q: set protocol.name to Redfish", protocol.Name)
	case scheme != "https" && scheme != "http":
		return "", reconcile.Stalled("UnsupportedProtocol", "protocol.scheme is %q: use https or http", scheme)
	case spec.Address == "":
		return "", reconcile.Stalled("NoAddress", "it has no address: give the BMC's IP")
	}
	return scheme + "://" + net.JoinHostPort(spec.Address, strconv.Itoa(int(protocol.Port))), nil
}

// secretValue is empty if the secret is nil.
func secretValue(secret *metalv1.BMCSecret, key string) string {
	if secret == nil {
		return ""
	}
	return cmp.Or(string(secret.Data[key]), secret.StringData[key])
}
