package metal

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
)

// yieldToBinder is how long a server's status waits for a reservation that is on its way.
const yieldToBinder = 100 * time.Millisecond

// serverReconciler keeps a server's state, and takes it back from a claim that is gone.
type serverReconciler struct {
	client client.Client
	live   client.Reader
	binder *binder
}

func (r *serverReconciler) Reconcile(ctx context.Context, server *metalv1.Server) (reconcile.Result, error) {
	if r.binder.mayReserve(server) {
		return kube.Result(yieldToBinder, nil)
	}
	return kube.Result(0, client.IgnoreNotFound(r.sync(ctx, server)))
}

func (r *serverReconciler) sync(ctx context.Context, server *metalv1.Server) error {
	claim, err := claimOf(ctx, r.client, server)
	if err == nil && isAbandoned(server, claim) {
		// A server is never taken back on the cache's word.
		claim, err = claimOf(ctx, r.live, server)
	}
	if err != nil {
		return err
	}
	if isAbandoned(server, claim) && api.IsInventoryOnly(server) && server.Spec.ReclaimPolicy != metalv1.ReclaimRetain {
		if err := kube.Patch(ctx, r.client, server, func() { server.Spec.ServerClaimRef = nil }); err != nil {
			return err
		}
	}
	return kube.UpdateStatus(ctx, r.client, server, func() {
		state, outcome := serverStanding(server, claim)
		server.Status.State = state
		serverConditions(server).Record(outcome)
		serverConditions(server).SetUnsupported(ignoredOnServer(server)...)
	})
}

func claimOf(ctx context.Context, reader client.Reader, server *metalv1.Server) (*metalv1.ServerClaim, error) {
	ref := server.Spec.ServerClaimRef
	if ref == nil || ref.Namespace == "" || ref.Name == "" {
		return nil, nil
	}
	return kube.Find[metalv1.ServerClaim](ctx, reader, ref.Namespace, ref.Name)
}

// isAbandoned takes the claim that has the name in the server's reference, or nil.
func isAbandoned(server *metalv1.Server, claim *metalv1.ServerClaim) bool {
	ref := server.Spec.ServerClaimRef
	switch {
	case ref == nil:
		return false
	case server.Status.State == metalv1.ServerReleased:
		return true
	case claim == nil:
		// Without a UID, the claim may be one that a restore has yet to create.
		return ref.UID != ""
	}
	return claim.DeletionTimestamp != nil || ref.UID != "" && ref.UID != claim.UID ||
		claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name != server.Name
}

func serverStanding(server *metalv1.Server, claim *metalv1.ServerClaim) (metalv1.ServerState, kube.Outcome) {
	ref := server.Spec.ServerClaimRef
	switch {
	case ref != nil && isAbandoned(server, claim) && server.Spec.ReclaimPolicy == metalv1.ReclaimRetain:
		return metalv1.ServerReleased, kube.Waiting("Retained", "its claim is gone: remove spec.serverClaimRef to make it available")
	case ref != nil && isAbandoned(server, claim):
		return metalv1.ServerReserved, kube.Waiting("WaitingForPowerOff", "its claim is gone: power it off, then remove spec.serverClaimRef")
	case ref != nil && claim == nil:
		return metalv1.ServerReserved, kube.Waiting("ClaimNotFound",
			"reserved for %s/%s, which does not exist: create it, or remove spec.serverClaimRef", ref.Namespace, ref.Name)
	case ref != nil:
		return metalv1.ServerReserved, kube.Ready("Reserved", "held by %s/%s", ref.Namespace, ref.Name)
	case !api.IsInventoryOnly(server):
		return metalv1.ServerInitial, kube.Waiting("NotInventoryOnly",
			"berth does not contact BMCs: annotate it with %s=true to hand it out as it is", api.InventoryOnlyAnnotation)
	}
	return metalv1.ServerAvailable, kube.Ready("Available", "no claim holds it")
}

func serverConditions(server *metalv1.Server) kube.Conditions {
	return kube.ConditionsOf(server, &server.Status.Conditions)
}

func ignoredOnServer(server *metalv1.Server) []kube.Ignored {
	ignored := []kube.Ignored{{
		Fields: kube.FieldsSet("spec", server.Spec, "systemUUID", "serverClaimRef", "reclaimPolicy", "taints", "unclaimable"),
		Why:    "berth does not contact BMCs",
	}}
	if slices.ContainsFunc(server.Spec.Taints, func(t metalv1.Taint) bool { return t.Effect == metalv1.TaintEvict }) {
		ignored = append(ignored, kube.Ignored{Fields: []string{"spec.taints"}, Why: "the effect Evict takes no server from its claim"})
	}
	return ignored
}
