// Package index has the field indexes of the cache that the metal controllers share.
package index

import (
	"context"
	"errors"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

// The names of the indexes.
const (
	// All has every Server, or every BMC, under the empty value.
	All = "every"
	// ByClaim has Servers under the NAMESPACE/NAME of their claim.
	ByClaim = "claim"
	// ByBMC has Servers under the name of their BMC.
	ByBMC = "bmc"
	// ByUUID has Servers under their UUID.
	ByUUID = "uuid"
	// BySecret has Servers and BMCs under the name of their BMCSecret.
	BySecret = "secret"
	// ByEndpoint has BMCs under the name of their Endpoint.
	ByEndpoint = "endpoint"
	// ByMAC has Endpoints under their MAC.
	ByMAC = "mac"
)

// Setup adds the indexes to a cache.
func Setup(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		add(ctx, indexer, All, func(*metalv1.Server) []string { return []string{""} }),
		add(ctx, indexer, ByUUID, func(server *metalv1.Server) []string { return []string{UUID(server)} }),
		add(ctx, indexer, ByClaim, claimOfServer),
		add(ctx, indexer, ByBMC, bmcOfServer),
		add(ctx, indexer, BySecret, secretOfServer),
		add(ctx, indexer, All, func(*metalv1.BMC) []string { return []string{""} }),
		add(ctx, indexer, BySecret, func(bmc *metalv1.BMC) []string { return []string{bmc.Spec.BMCSecretRef.Name} }),
		add(ctx, indexer, ByEndpoint, endpointOfBMC),
		add(ctx, indexer, ByMAC, func(endpoint *metalv1.Endpoint) []string { return []string{MAC(endpoint.Spec.MACAddress)} }),
	)
}

// UUID returns the server's value in ByUUID.
func UUID(server *metalv1.Server) string { return strings.ToLower(server.Spec.SystemUUID) }

// MAC returns a hardware address as ByMAC has it: in lower case, and with no separators.
func MAC(address string) string {
	return strings.ToLower(strings.NewReplacer(":", "", "-", "", ".", "").Replace(address))
}

// Servers returns the cached Servers that an index has under the value.
func Servers(ctx context.Context, cache client.Reader, index, value string) ([]*metalv1.Server, error) {
	var servers metalv1.ServerList
	if err := cache.List(ctx, &servers, client.MatchingFields{index: value}); err != nil {
		return nil, err
	}
	return kube.Pointers(servers.Items), nil
}

// AllKey is the lookup for All that reconcile.EnqueueIndexed takes.
func AllKey(client.Object) client.ObjectKey { return client.ObjectKey{} }

func add[T any, P kube.Object[T]](ctx context.Context, indexer client.FieldIndexer, name string, values func(P) []string) error {
	return indexer.IndexField(ctx, P(new(T)), name, func(object client.Object) []string { return values(object.(P)) })
}

func claimOfServer(server *metalv1.Server) []string {
	if ref := server.Spec.ServerClaimRef; ref != nil {
		return []string{ref.Namespace + "/" + ref.Name}
	}
	return nil
}

func bmcOfServer(server *metalv1.Server) []string {
	if ref := server.Spec.BMCRef; ref != nil {
		return []string{ref.Name}
	}
	return nil
}

func secretOfServer(server *metalv1.Server) []string {
	if bmc := server.Spec.BMC; bmc != nil {
		return []string{bmc.BMCSecretRef.Name}
	}
	return nil
}

func endpointOfBMC(bmc *metalv1.BMC) []string {
	if ref := bmc.Spec.EndpointRef; ref != nil {
		return []string{ref.Name}
	}
	return nil
}
