package adopt

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/humanize"
)

// checkMetal finds the servers on which berth would act otherwise than metal-operator.
func (p *preflight) checkMetal(context.Context) error {
	p.checkServers(p.metalObjects("Server"), p.metalObjects("ServerClaim"))

	plainHTTP := filter(p.metalObjects("BMC"), func(bmc *metalv1.BMC) bool {
		return bmc.Spec.Protocol.Name == "Redfish" && bmc.Spec.Protocol.Scheme == ""
	})
	p.warnAbout(plainHTTP, "berth will use HTTPS and check the certificate, where metal-operator's default is HTTP. "+
		"If need be, set scheme, caBundle or insecureSkipVerify in spec.protocol")

	// A boot provider would go on offering the probe image to a host that a claim is to boot.
	probes := filter(p.metalObjects("ServerBootConfiguration"), func(boot *metalv1.ServerBootConfiguration) bool {
		return boot.Annotations["metal.ironcore.dev/type"] == "Internal" && boot.DeletionTimestamp == nil
	})
	p.addStepForEach(probes, "delete it, since berth needs no probe image", func(ctx context.Context, boot *unstructured.Unstructured) error {
		return p.cluster.Client.Delete(ctx, boot, client.Preconditions{UID: new(boot.GetUID())})
	})
	return nil
}

func (p *preflight) metalObjects(kind string) []*unstructured.Unstructured {
	return p.objectsOf(metalv1.GroupVersion.WithKind(kind).GroupKind())
}

func (p *preflight) checkServers(servers, claims []*unstructured.Unstructured) {
	// berth would take such a server for free once it is off.
	inMaintenance := filter(servers, func(server *metalv1.Server) bool { return server.Status.State == "Maintenance" })
	if len(inMaintenance) > 0 {
		p.refuse("Server %s: it is in maintenance, which berth does not have. Let metal-operator finish that first",
			humanize.List(namesOf(inMaintenance)))
	}

	probing := filter(servers, func(server *metalv1.Server) bool {
		return server.Status.State == "Discovery" && server.Status.PowerState != string(metalv1.PowerOff)
	})
	p.warnAbout(probing, "it runs the probe image, and is left running. To hand it out, annotate it with "+
		metalv1.OperationAnnotation+"="+string(metalv1.OperationForceOff))

	withOperation := filter(servers, func(server *metalv1.Server) bool {
		operation := metalv1.OperationOf(server)
		return operation != "" && operation != metalv1.OperationIgnore
	})
	p.warnAbout(withOperation, "berth will carry out the operation in its annotation "+metalv1.OperationAnnotation+
		". Remove that if it is no longer wanted")

	deleting := filter(claims, func(claim *metalv1.ServerClaim) bool {
		return claim.DeletionTimestamp != nil && claim.Spec.ServerRef != nil
	})
	p.warnAbout(deleting, "its server was being released, and berth goes on with that, which shuts the host down")

	releasing := filter(servers, func(server *metalv1.Server) bool {
		return server.Status.State == metalv1.ServerReserved && server.Spec.ServerClaimRef == nil
	})
	p.warnAbout(releasing, "it was being released, and berth goes on with that, which shuts it down")
}
