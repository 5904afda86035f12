package adopt

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/humanize"
)

func (s *survey) fromMetal(context.Context) error {
	objects := func(kind string) []*unstructured.Unstructured {
		return s.objectsOf(metalv1.GroupVersion.WithKind(kind).GroupKind())
	}
	servers := objects("Server")
	// berth would take such a server for free once it is off.
	if busy := where(servers, func(server *metalv1.Server) bool { return server.Status.State == "Maintenance" }); len(busy) > 0 {
		s.refuse("Server %s: it is in maintenance, which berth does not have. Let metal-operator finish that first", humanize.List(namesOf(busy)))
	}
	s.warnOf(where(servers, func(server *metalv1.Server) bool {
		return server.Status.State == "Discovery" && server.Status.PowerState != string(metalv1.PowerOff)
	}), "it runs the probe image, and is left running. To hand it out, annotate it with "+metalv1.OperationAnnotation+"="+string(metalv1.OperationForceOff))
	s.warnOf(where(servers, func(server *metalv1.Server) bool {
		return metalv1.OperationOf(server) != "" && metalv1.OperationOf(server) != metalv1.OperationIgnore
	}), "berth will carry out the operation in its annotation "+metalv1.OperationAnnotation+". Remove that if it is no longer wanted")
	const releasing = "its server was being released, and berth goes on with that, which shuts the host down"
	s.warnOf(where(objects("ServerClaim"), func(claim *metalv1.ServerClaim) bool {
		return claim.DeletionTimestamp != nil && claim.Spec.ServerRef != nil
	}), releasing)
	s.warnOf(where(servers, func(server *metalv1.Server) bool {
		return server.Status.State == metalv1.ServerReserved && server.Spec.ServerClaimRef == nil
	}), "it was being released, and berth goes on with that, which shuts it down")
	s.warnOf(where(objects("BMC"), func(bmc *metalv1.BMC) bool {
		return bmc.Spec.Protocol.Name == "Redfish" && bmc.Spec.Protocol.Scheme == ""
	}),
		"berth will use HTTPS and check the certificate, where metal-operator's default is HTTP. If need be, set scheme, caBundle or insecureSkipVerify in spec.protocol")

	// A boot provider would go on offering the probe image to a host that a claim is to boot.
	probes := where(objects("ServerBootConfiguration"), func(boot *metalv1.ServerBootConfiguration) bool {
		return boot.Annotations["metal.ironcore.dev/type"] == "Internal" && boot.DeletionTimestamp == nil
	})
	s.addForEach(probes, "delete it, since berth needs no probe image", func(ctx context.Context, boot *unstructured.Unstructured) error {
		return s.Client.Delete(ctx, boot, client.Preconditions{UID: new(boot.GetUID())})
	})
	return nil
}
