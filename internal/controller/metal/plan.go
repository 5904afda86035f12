package metal

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// Plan plans as the binder would, and finds the hosts that would be shut down or erased.
func Plan(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	edits := overlay.Edits("Server", "ServerClaim", "ServerReadinessRule")
	if edits == 0 {
		return nil, nil
	}
	state, err := pool.Read(ctx, overlay)
	if apierrors.IsForbidden(err) {
		return planWithoutServers(ctx, overlay)
	}
	if err != nil {
		return nil, err
	}
	// With several edits, the binder may hand out a server before it has seen the rest.
	changes := planBindings(overlay, state, edits > 1)

	claims := state.ClaimsByServer()
	for _, server := range state.Servers {
		claim := claims[server.Name]
		isEdited := overlay.Has(server) || (claim != nil && overlay.Has(claim))
		if !isEdited {
			continue
		}
		snapshot := lifecycle.Snapshot{Server: server.DeepCopy(), Claim: claim}
		if claim != nil {
			snapshot.Boot, err = kube.Find[metalv1.ServerBootConfiguration](ctx, overlay, claim.Namespace, claim.Name)
			if err != nil {
				return nil, err
			}
		}
		planHost(&changes, server, snapshot)
	}
	return changes, nil
}

// planWithoutServers is for a user who may read only the claims.
func planWithoutServers(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	var claims metalv1.ServerClaimList
	if err := overlay.List(ctx, &claims); err != nil {
		return nil, err
	}
	var changes dryrun.Changes
	for _, claim := range kube.Pointers(claims.Items) {
		if !overlay.Has(claim) {
			continue
		}
		stored, err := kube.Find[metalv1.ServerClaim](ctx, overlay.Live, claim.Namespace, claim.Name)
		if err != nil {
			return nil, err
		}
		switch {
		case stored == nil || stored.Status.ClaimedServerRef == nil:
			change := changes.Add("ServerClaim", claim, dryrun.Waits, nil, "gets a server if one that matches is free")
			change.Uncertain = true
		case stored.Spec.Power == metalv1.PowerOn && claim.Spec.Power == metalv1.PowerOff:
			name := stored.Status.ClaimedServerRef.Name
			change := changes.Add("Server", &metav1.ObjectMeta{Name: name}, dryrun.PowersOff, []string{name}, "is shut down: its claim wants it off")
			change.Destructive = true
		}
	}
	return changes, nil
}

func planBindings(overlay *dryrun.Overlay, state pool.Snapshot, isUncertain bool) dryrun.Changes {
	var changes dryrun.Changes
	for _, step := range state.Plan() {
		claim := step.Claim
		if server := step.Erase; server != nil && (overlay.Has(claim) || overlay.Has(server)) {
			const format = "has its drives erased, with the data of the namespace %s"
			change := changes.Add("Server", server, dryrun.Erases, []string{server.Name}, format, server.Status.UsedBy)
			change.Destructive, change.Uncertain = true, isUncertain
		}
		switch {
		case step.Server != nil:
			name := step.Server.Name
			change := changes.Add("ServerClaim", claim, dryrun.Binds, []string{name}, "gets the server %s", name)
			change.Uncertain = isUncertain
		case step.Wait.State == status.StateStalled && overlay.Has(claim):
			changes.Add("ServerClaim", claim, dryrun.Fails, nil, "gets no server: %s", step.Wait.Message)
		case overlay.Has(claim):
			change := changes.Add("ServerClaim", claim, dryrun.Waits, nil, "waits for a server: %s", step.Wait.Message)
			change.Uncertain = isUncertain || overlay.Edits("BMC", "Endpoint") > 0
		}
	}
	return changes
}

// planHost adds the server's shutdown and erase. The snapshot has a copy of it, which is edited.
func planHost(changes *dryrun.Changes, server *metalv1.Server, snapshot lifecycle.Snapshot) {
	// A hold only puts off what an edit brings about.
	if server.Status.Restored != nil {
		lifecycle.EndHold(snapshot.Server, snapshot.Claim)
	}
	lifecycle.TrackDriveUse(snapshot.Server, snapshot.Claim)
	step := lifecycle.Next(snapshot)
	if step.Action == lifecycle.ShutDown && server.Status.PowerState == string(metalv1.PowerOn) {
		change := changes.Add("Server", server, dryrun.PowersOff, []string{server.Name}, "is shut down: %s", step.Outcome.Message)
		change.Destructive = true
	}
	if snapshot.ErasesOnceOff() && !lifecycle.IsErasing(server) {
		change := changes.Add("Server", server, dryrun.Erases, []string{server.Name}, "has its drives erased")
		change.Destructive = true
	}
}
