package bmc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// discoveredAnnotation marks the Servers that berth made. An owner reference would let the garbage collector delete claimed ones.
const discoveredAnnotation = "berth.dev/discovered"

// discoverServers returns the name of each system's Server, which it creates if there is none.
func (r *reconciler) discoverServers(ctx context.Context, bmc *metalv1.BMC, systems []*redfish.System) ([]string, error) {
	if err := kube.Patch(ctx, r.clients.Client, bmc, func() { controllerutil.AddFinalizer(bmc, finalizer) }); err != nil {
		return nil, err
	}
	var names []string
	for _, system := range systems {
		name, err := r.ensureServer(ctx, bmc, system)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// ensureServer makes no second Server for a machine that has one, under whatever name or BMC.
func (r *reconciler) ensureServer(ctx context.Context, bmc *metalv1.BMC, system *redfish.System) (name string, _ error) {
	id := cmp.Or(system.UUID, redfish.NameUUID(bmc.Name+system.URI))
	existing, err := index.Servers(ctx, r.clients.Client, index.ByUUID, id)
	if err != nil {
		return "", err
	}
	if len(existing) == 0 {
		return r.createServer(ctx, bmc.Name, newServer(bmc, system.URI, id))
	}
	first := slices.MinFunc(existing, func(a, b *metalv1.Server) int { return strings.Compare(a.Name, b.Name) })
	return first.Name, nil
}

// newServer returns a Server that has no name yet.
func newServer(bmc *metalv1.BMC, uri, id string) *metalv1.Server {
	server := &metalv1.Server{
		ObjectMeta: metav1.ObjectMeta{Labels: bmc.Labels, Annotations: map[string]string{discoveredAnnotation: "true"}},
		Spec: metalv1.ServerSpec{
			SystemUUID:  id,
			SystemURI:   uri,
			BMCRef:      &corev1.LocalObjectReference{Name: bmc.Name},
			ErasePolicy: bmc.Spec.ErasePolicy,
		},
	}
	lifecycle.InheritNamespaces(server, bmc)
	return server
}

// createServer names it with the lowest free number. Systems come sorted by URI, so the order in the BMC's list does not matter.
func (r *reconciler) createServer(ctx context.Context, bmcName string, server *metalv1.Server) (string, error) {
	r.createMu.Lock()
	defer r.createMu.Unlock()
	id := server.Spec.SystemUUID
	if name := r.created[id]; name != "" {
		existing, err := kube.Find[metalv1.Server](ctx, r.clients.Live, "", name)
		if err != nil {
			return "", err
		}
		if existing != nil && existing.Spec.SystemUUID == id {
			return name, nil
		}
	}
	for number := 0; ; number++ {
		server.Name = fmt.Sprintf("%s-system-%d", bmcName, number)
		existing, err := kube.Find[metalv1.Server](ctx, r.clients.Live, "", server.Name)
		switch {
		case err != nil:
			return "", err
		case existing == nil:
			r.created[id] = server.Name
			return server.Name, r.clients.Client.Create(ctx, server.DeepCopy())
		case strings.EqualFold(existing.Spec.SystemUUID, id):
			return server.Name, nil
		}
	}
}

// deleteServers finalizes a BMC.
func (r *reconciler) deleteServers(ctx context.Context, _ *reconcile.Pass, bmc *metalv1.BMC) error {
	servers, err := index.Servers(ctx, r.clients.Client, index.ByBMC, bmc.Name)
	if err != nil {
		return err
	}
	for _, server := range servers {
		if !isDeletedWithBMC(server) {
			continue
		}
		// The precondition fails if a claim has just reserved it.
		err := r.clients.Client.Delete(ctx, server, client.Preconditions{ResourceVersion: &server.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// isDeletedWithBMC is true of the Servers that berth made, except those that are claimed or have yet to be erased.
func isDeletedWithBMC(server *metalv1.Server) bool {
	// A Server that was made again would have no record of what its drives hold.
	isErased := !lifecycle.NeedsErase(server) && !lifecycle.IsKeptForLastUser(server)
	return server.Annotations[discoveredAnnotation] != "" && server.Spec.ServerClaimRef == nil && isErased
}
