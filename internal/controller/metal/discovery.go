package metal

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
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
)

// discover returns the name of each system's Server. A machine that has one, under whatever name or BMC, gets no second.
func (r *bmcReconciler) discover(ctx context.Context, bmc *metalv1.BMC, systems []*redfish.System) (names []string, err error) {
	if err := r.patch(ctx, bmc, func() { controllerutil.AddFinalizer(bmc, bmcFinalizer) }); err != nil {
		return nil, err
	}
	for _, system := range systems {
		id := cmp.Or(system.UUID, redfish.NameUUID(bmc.Name+system.URI))
		known, err := r.serversBy(ctx, uuidIndex, id)
		if err != nil {
			return nil, err
		}
		if len(known) > 0 {
			names = append(names, slices.MinFunc(known, func(a, b metalv1.Server) int { return strings.Compare(a.Name, b.Name) }).Name)
			continue
		}
		name, err := r.createServer(ctx, bmc, system.URI, id)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// createServer takes the lowest free number. Systems come by URI, so the order that the BMC lists them in has no say.
func (r *bmcReconciler) createServer(ctx context.Context, bmc *metalv1.BMC, uri, id string) (string, error) {
	server := &metalv1.Server{
		ObjectMeta: metav1.ObjectMeta{Labels: bmc.Labels, Annotations: map[string]string{discoveredAnnotation: "true"}},
		Spec:       metalv1.ServerSpec{SystemUUID: id, SystemURI: uri, BMCRef: &corev1.LocalObjectReference{Name: bmc.Name}, ErasePolicy: bmc.Spec.ErasePolicy},
	}
	if namespaces, kept := bmc.Annotations[metalv1.NamespacesAnnotation]; kept {
		server.Annotations[metalv1.NamespacesAnnotation] = namespaces
	}
	// Two BMC objects may lead to one machine.
	r.creating.Lock()
	defer r.creating.Unlock()
	if name := r.created[id]; name != "" {
		if other, err := kube.Find[metalv1.Server](ctx, r.live, "", name); err != nil || other != nil && other.Spec.SystemUUID == id {
			return name, err
		}
	}
	for number := 0; ; number++ {
		server.Name = fmt.Sprintf("%s-system-%d", bmc.Name, number)
		switch other, err := kube.Find[metalv1.Server](ctx, r.live, "", server.Name); {
		case err != nil:
			return "", err
		case other == nil:
			r.created[id] = server.Name
			return server.Name, r.write(func() error { return r.client.Create(ctx, server.DeepCopy()) })
		case strings.EqualFold(other.Spec.SystemUUID, id):
			return server.Name, nil
		}
	}
}

// finalize deletes the Servers that berth made for the BMC, except those that are claimed or have yet to be erased.
func (r *bmcReconciler) finalize(ctx context.Context, bmc *metalv1.BMC) error {
	servers, err := r.serversBy(ctx, bmcIndex, bmc.Name)
	if err != nil {
		return err
	}
	for _, server := range kube.Pointers(servers) {
		if server.Annotations[discoveredAnnotation] == "" || server.Spec.ServerClaimRef != nil || lifecycle.NeedsErase(server) {
			continue
		}
		// The precondition loses to a claim that has just reserved it.
		err := r.write(func() error {
			return r.client.Delete(ctx, server, client.Preconditions{ResourceVersion: &server.ResourceVersion})
		})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return r.patch(ctx, bmc, func() { controllerutil.RemoveFinalizer(bmc, bmcFinalizer) })
}
