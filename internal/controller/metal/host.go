package metal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	inventoryPeriod = time.Hour
	// repeatAfter is how long a BMC may go on reporting the old power state before it is asked again.
	repeatAfter = 15 * time.Second

	powerUnknown = "Unknown"

	conditionPoweringOn = "PoweringOn"
	conditionSettings   = "SettingsApplied"
)

// hostMemory is what this process knows of a machine. Losing it only makes berth more careful.
type hostMemory struct {
	uid           types.UID
	seenOff       bool
	inventory     metalv1.ServerStatus
	inventoried   time.Time
	lastAction    lifecycle.Action
	actedAt       time.Time
	inventoriedOn bool
	// refusedStart is why the last power-on failed, if it did.
	refusedStart *status.Outcome
	// overrideGone is when the renewed boot override was first missed.
	overrideGone time.Time
}

// host is a machine whose BMC has just answered.
type host struct {
	*hostMemory

	bmc    *redfish.Connection
	system *redfish.System
}

// reach asks the BMC about the server, and puts the answer into its status.
func (r *serverReconciler) reach(ctx context.Context, server *metalv1.Server) (*host, error) {
	if hasBMC(server) {
		// This also keeps claims away from a server that could not be started.
		server.Status.PowerState = powerUnknown
	}
	access, err := accessToServer(ctx, r.client, server)
	if err == nil {
		err = r.checkUnique(ctx, server)
	}
	if err != nil {
		return nil, err
	}
	h := &host{bmc: r.bmcs.Get(access), hostMemory: &hostMemory{uid: server.UID}}
	if known, found := r.hosts.Load(server.Name); found && known.(*hostMemory).uid == server.UID {
		h.hostMemory = known.(*hostMemory)
	}
	r.hosts.Store(server.Name, h.hostMemory)
	h.system, err = h.bmc.System(ctx, server.Spec.SystemURI, server.Spec.SystemUUID)
	if errors.Is(err, redfish.ErrNoSystem) {
		return nil, hindrance{status.Waiting("SystemNotFound", "its BMC has no system with the UUID %s", server.Spec.SystemUUID)}
	}
	if err == nil {
		err = h.takeInventory(ctx, server)
	}
	if err != nil {
		return nil, bmcFailure(ctx, err)
	}
	status := *h.inventory.DeepCopy()
	status.State, status.Conditions, status.Erase, status.Restored = server.Status.State, server.Status.Conditions, server.Status.Erase, server.Status.Restored
	status.PowerState, status.IndicatorLED = h.system.PowerState, h.system.IndicatorLED
	server.Status = status
	return h, nil
}

// takeInventory counts the drives of a server that will be erased while it is on, when the BMC hides none.
func (h *host) takeInventory(ctx context.Context, server *metalv1.Server) error {
	on, erases := h.system.PowerState == string(metalv1.PowerOn), server.Spec.ErasePolicy == metalv1.EraseBetweenClaims
	if time.Since(h.inventoried) <= inventoryPeriod && (!erases || !on || h.inventoriedOn) {
		return nil
	}
	h.inventory = *server.Status.DeepCopy()
	if err := h.bmc.Inventory(ctx, h.system, &h.inventory); err != nil {
		return err
	}
	if erases && !on && countDrives(h.inventory.Storages) < countDrives(server.Status.Storages) {
		h.inventory.Storages = server.Status.DeepCopy().Storages
	}
	h.inventoried, h.inventoriedOn = time.Now(), on
	return nil
}

// checkUnique lets only one of the Servers of one machine be driven and handed out: the one in use, or else the oldest.
func (r *serverReconciler) checkUnique(ctx context.Context, server *metalv1.Server) error {
	twins, err := r.serversBy(ctx, uuidIndex, strings.ToLower(server.Spec.SystemUUID))
	if err != nil {
		return err
	}
	standing := func(s *metalv1.Server) int {
		switch {
		case s.Spec.ServerClaimRef != nil:
			return 0
		case s.Status.State != "" && s.Status.State != metalv1.ServerInitial:
			return 1
		}
		return 2
	}
	for _, twin := range kube.Pointers(twins) {
		order := cmp.Or(standing(twin)-standing(server), objectmeta.OlderFirst(twin, server))
		if twin.Name != server.Name && hasBMC(twin) && order < 0 {
			return hindrance{status.Stalled("DuplicateUUID", "Server %s has the same systemUUID: delete one of them", twin.Name)}
		}
	}
	return nil
}

var resets = map[metalv1.Operation]redfish.Reset{
	metalv1.OperationGracefulRestart: redfish.GracefulRestart,
	metalv1.OperationHardRestart:     redfish.ForceRestart,
	metalv1.OperationPowerCycle:      redfish.PowerCycle,
	metalv1.OperationForceOff:        redfish.ForceOff,
	metalv1.OperationForceOn:         redfish.ForceOn,
}

// operate carries out or discards the server's operation, and reports whether it did. The host is nil if out of reach.
func (r *serverReconciler) operate(ctx context.Context, server *metalv1.Server, h *host, facts lifecycle.Facts) (bool, error) {
	operation := metalv1.OperationOf(server)
	reset, known := resets[operation]
	refusal := ""
	switch {
	case operation == "" || operation == metalv1.OperationPark:
		return false, nil
	case operation == metalv1.OperationRetryErase || operation == metalv1.OperationSkipErase:
		return true, r.operateOnErase(ctx, server)
	case !known:
		refusal = "a Server has no such operation"
	case server.IsParked():
		refusal = "the server is parked"
	case api.IsInventoryOnly(server):
		refusal = "the server is inventory-only"
	case lifecycle.IsErasing(server):
		refusal = "its drives are being erased"
	case h == nil:
		return false, nil
	}
	var err error
	if starts := reset != redfish.ForceOff && (reset != redfish.ForceOn || !facts.RunsForClaim()); refusal == "" && starts && facts.ServesClaim() && (r.boot != nil || facts.Claim.BootsOnce()) {
		// A restart is a new boot, with a new token.
		err = r.prepareRestart(ctx, h, server, facts)
		if errors.As(err, new(apiFailure)) {
			return false, err
		}
	}
	if err := r.consumeOperation(ctx, server); err != nil {
		return false, err
	}
	if refusal != "" {
		r.warn(server, "UnsupportedOperation", fmt.Sprintf("%q was discarded: %s", operation, refusal))
		return true, nil
	}
	// Whatever runs after this, a person wanted it to.
	h.seenOff, h.lastAction = false, lifecycle.Nothing
	if err == nil {
		err = h.bmc.Reset(ctx, h.system, reset)
	}
	if err != nil {
		r.warn(server, "OperationFailed", fmt.Sprintf("%s: %v", operation, err))
		if facts.ServesClaim() && facts.Claim.Status.Boot != nil && facts.Claim.Status.Boot.Stage == metalv1.StagePrepared {
			return true, r.noteOverride(ctx, facts.Claim, "")
		}
	}
	return true, nil
}

// drive does what the step asks of the BMC, notes it in the server's status, and returns when to look again.
func (r *serverReconciler) drive(ctx context.Context, h *host, facts lifecycle.Facts, step *lifecycle.Step) (again time.Duration, err error) {
	server, off := facts.Server, h.system.PowerState == string(metalv1.PowerOff)
	h.seenOff = step.State == metalv1.ServerAvailable && (h.seenOff || off)
	repeated := step.Action == h.lastAction && time.Since(h.actedAt) < repeatAfter && step.Action != lifecycle.ShutDown && step.Action != lifecycle.Erase
	idle := step.Action == lifecycle.Nothing || step.Action == lifecycle.AwaitShutdown || step.Action == lifecycle.ArmNetworkBoot && h.system.BootsFromNetwork()
	if pause := troublePoll - time.Since(h.actedAt); step.Action == lifecycle.PowerOn && h.refusedStart != nil && pause > 0 {
		// Each try writes to the claim, which would bring the next at once.
		step.Outcome = *h.refusedStart
		return pause, nil
	}
	h.refusedStart = nil
	if !idle && !repeated {
		if err := r.confirmCurrent(ctx, server); err != nil {
			return 0, err
		}
		err = r.act(ctx, h, facts, step.Action)
		h.actedAt = time.Now()
	} else if step.Action == lifecycle.Nothing {
		err = r.followBoot(ctx, h, facts)
	}
	if errors.As(err, new(apiFailure)) {
		h.lastAction = lifecycle.Nothing
		return 0, err
	}
	h.lastAction = step.Action
	notePower(server, step.Action, off)
	if cause, hindered := errors.AsType[hindrance](bmcFailure(ctx, err)); hindered {
		if step.Action == lifecycle.PowerOn {
			h.refusedStart = &cause.Outcome
		}
		h.lastAction, step.Outcome = lifecycle.Nothing, cause.Outcome
		return troublePoll, nil
	}
	h.configure(ctx, server)
	if off && !facts.ServesClaim() {
		// The disc's token is void, so a BMC that will not eject it holds nothing up.
		_ = h.ejectMedia(ctx, server)
	}
	if erase := server.Status.Erase; step.Action == lifecycle.Erase && erase != nil {
		return min(max(time.Since(erase.StartedAt.Time)/10, powerPoll), restPoll), ctx.Err()
	}
	if step.Outcome.Reason == "PoweringOn" || step.Outcome.Reason == "WaitingForPowerOff" {
		return powerPoll, ctx.Err()
	}
	return restPoll, ctx.Err()
}

// confirmCurrent keeps a stale cache from changing the power of a host that has gone to another claim.
func (r *serverReconciler) confirmCurrent(ctx context.Context, server *metalv1.Server) error {
	current, err := kube.Find[metalv1.Server](ctx, r.live, "", server.Name)
	if err == nil && (current == nil || current.ResourceVersion != server.ResourceVersion) {
		return kube.ErrStale
	}
	return err
}

func (r *serverReconciler) act(ctx context.Context, h *host, facts lifecycle.Facts, action lifecycle.Action) error {
	switch action {
	case lifecycle.ShutDown:
		return h.bmc.Reset(ctx, h.system, redfish.GracefulShutdown)
	case lifecycle.ForceOff:
		return h.bmc.Reset(ctx, h.system, redfish.ForceOff)
	case lifecycle.ArmNetworkBoot:
		return h.armNetworkBoot(ctx)
	case lifecycle.Erase:
		return h.erase(ctx, facts.Server)
	}
	if err := r.prepareBoot(ctx, h, facts); err != nil {
		return err
	}
	return h.bmc.Reset(ctx, h.system, redfish.On)
}

// notePower starts the deadline even if the BMC refused the shutdown, so that ForceOff still follows.
func notePower(server *metalv1.Server, action lifecycle.Action, off bool) {
	conditions := serverConditions(server)
	if off {
		conditions.Remove(lifecycle.ConditionUnchecked)
	}
	switch {
	case action == lifecycle.ShutDown || action == lifecycle.AwaitShutdown || action == lifecycle.ForceOff:
		conditions.Set(lifecycle.ConditionPowerOff, true, "WaitingForPowerOff", "it was asked to shut down")
		conditions.Remove(conditionPoweringOn)
	case !meta.IsStatusConditionTrue(server.Status.Conditions, lifecycle.ConditionPowerOff):
	case off:
		conditions.Set(lifecycle.ConditionPowerOff, false, "PowerOffConfirmed", "the BMC reported it off")
	default:
		conditions.Remove(lifecycle.ConditionPowerOff)
	}
	if action == lifecycle.PowerOn {
		conditions.Set(conditionPoweringOn, true, "ServerPowerOn", "it was told to boot")
	}
}

// configure has a condition of its own, because a light that cannot be set is no reason to hold up a boot.
func (h *host) configure(ctx context.Context, server *metalv1.Server) {
	var order []string
	for _, entry := range slices.SortedStableFunc(slices.Values(server.Spec.BootOrder), func(a, b metalv1.BootDevice) int { return cmp.Compare(a.Priority, b.Priority) }) {
		order = append(order, entry.Device)
	}
	switch err := h.bmc.Configure(ctx, h.system, server.Spec.IndicatorLED, order); {
	case err != nil:
		serverConditions(server).Set(conditionSettings, false, "Refused", err.Error())
	case server.Spec.IndicatorLED != "" || order != nil:
		serverConditions(server).Set(conditionSettings, true, "Applied", "indicatorLED and bootOrder are as asked")
	default:
		serverConditions(server).Remove(conditionSettings)
	}
	server.Status.IndicatorLED = h.system.IndicatorLED
}
