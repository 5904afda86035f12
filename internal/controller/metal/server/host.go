package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

// inventoryInterval is how often the list of a machine's hardware is read again.
const inventoryInterval = time.Hour

// host is a machine whose BMC has just answered.
type host struct {
	bmc    *redfish.Connection
	system *redfish.System
	state  *hostState
}

// hostState is what this process remembers of a machine between passes. Losing it only makes berth more careful.
type hostState struct {
	uid types.UID
	// seenOff is true if the server has been seen off since it became Available.
	seenOff bool

	inventory          metalv1.ServerStatus
	inventoriedAt      time.Time
	inventoriedWhileOn bool

	lastAction lifecycle.Action
	actedAt    time.Time
	// powerOnErr is why the BMC refused the last power-on, if it did.
	powerOnErr error
	// overrideMissingSince is when the BMC first lacked the renewed boot override.
	overrideMissingSince time.Time
}

func (h *host) isPowered(power metalv1.Power) bool { return h.system.PowerState == string(power) }

// observeHost asks the BMC about the server, and puts the answer into its status.
func (r *reconciler) observeHost(ctx context.Context, server *metalv1.Server, now time.Time) (*host, error) {
	if lifecycle.HasBMC(server) {
		// This stays if the BMC does not answer, and keeps claims away from a server that could not be started.
		server.Status.PowerState = lifecycle.PowerUnknown
	}
	access, err := hardware.AccessToServer(ctx, r.Clients.Client, server)
	if err != nil {
		return nil, err
	}
	sameUUID, err := index.Servers(ctx, r.Clients.Client, index.ByUUID, index.UUID(server))
	if err != nil {
		return nil, err
	}
	if err := checkUnique(server, sameUUID); err != nil {
		return nil, err
	}
	h := &host{bmc: r.Clients.BMCs.Get(access), state: r.stateOf(server)}
	h.system, err = h.bmc.System(ctx, server.Spec.SystemURI, server.Spec.SystemUUID)
	if errors.Is(err, redfish.ErrNoSystem) {
		return nil, reconcile.Waiting("SystemNotFound", "its BMC has no system with the UUID %s", server.Spec.SystemUUID)
	}
	if err != nil {
		return nil, hardware.WaitForBMC(ctx, err)
	}
	if err := h.refreshInventory(ctx, server, now); err != nil {
		return nil, hardware.WaitForBMC(ctx, err)
	}
	observed := *h.state.inventory.DeepCopy()
	observed.State = server.Status.State
	observed.Conditions = server.Status.Conditions
	observed.UsedBy = server.Status.UsedBy
	observed.Erase = server.Status.Erase
	observed.Restored = server.Status.Restored
	observed.PowerState = h.system.PowerState
	observed.IndicatorLED = h.system.IndicatorLED
	server.Status = observed
	return h, nil
}

// stateOf starts afresh for a Server that was made again under the same name.
func (r *reconciler) stateOf(server *metalv1.Server) *hostState {
	if stored, found := r.hosts.Load(server.Name); found {
		if state := stored.(*hostState); state.uid == server.UID {
			return state
		}
	}
	state := &hostState{uid: server.UID}
	r.hosts.Store(server.Name, state)
	return state
}

// refreshInventory reads the machine's hardware if that is due. Many BMCs hide drives while the host is off,
// so the drives of a server that will be erased are counted while it is on.
func (h *host) refreshInventory(ctx context.Context, server *metalv1.Server, now time.Time) error {
	isOn := h.isPowered(metalv1.PowerOn)
	willBeErased := server.Spec.ErasePolicy != metalv1.EraseNever
	isOld := now.Sub(h.state.inventoriedAt) > inventoryInterval
	mayLackDrives := willBeErased && isOn && !h.state.inventoriedWhileOn
	if !isOld && !mayLackDrives {
		return nil
	}
	h.state.inventory = *server.Status.DeepCopy()
	if err := h.bmc.Inventory(ctx, h.system, &h.state.inventory); err != nil {
		return err
	}
	if willBeErased && !isOn && countDrives(h.state.inventory.Storages) < countDrives(server.Status.Storages) {
		h.state.inventory.Storages = server.Status.DeepCopy().Storages
	}
	h.state.inventoriedAt = now
	h.state.inventoriedWhileOn = isOn
	return nil
}

// checkUnique lets only one of the Servers of one machine be driven and handed out: the one in use, or else the oldest.
func checkUnique(server *metalv1.Server, sameUUID []*metalv1.Server) error {
	for _, other := range sameUUID {
		if other.Name == server.Name || !lifecycle.HasBMC(other) {
			continue
		}
		if cmp.Or(usageRank(other)-usageRank(server), objectmeta.OlderFirst(other, server)) < 0 {
			return reconcile.Stalled("DuplicateUUID", "Server %s has the same systemUUID: delete one of them", other.Name)
		}
	}
	return nil
}

// usageRank is lowest for a claimed server, and highest for one that has never been in the pool.
func usageRank(server *metalv1.Server) int {
	switch {
	case server.Spec.ServerClaimRef != nil:
		return 0
	case !lifecycle.IsInitial(server):
		return 1
	}
	return 2
}
