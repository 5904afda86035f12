package metal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

const (
	bmcFinalizer = "metal.ironcore.dev/bmc"
	// discoveredAnnotation marks the Servers that berth made. An owner reference would let the collector delete claimed ones.
	discoveredAnnotation = "berth.dev/discovered"
	conditionReset       = "Reset"
	// resetSettles is how long a BMC that was told to restart may go on answering from before.
	resetSettles = 3 * time.Second
)

// bmcReconciler follows each BMC, and makes a Server of each of its systems.
type bmcReconciler struct {
	*hardware

	restore restorehold.Gate
	// created holds, by UUID, the names of Servers that the cache may not show yet.
	created  map[string]string
	creating sync.Mutex
}

func bmcConditions(bmc *metalv1.BMC) status.Conditions {
	return status.ConditionsOf(bmc, &bmc.Status.Conditions)
}

func (r *bmcReconciler) Reconcile(ctx context.Context, bmc *metalv1.BMC) (reconcile.Result, error) {
	switch {
	case bmc.DeletionTimestamp != nil:
		return kube.Result(0, client.IgnoreNotFound(r.finalize(ctx, bmc)))
	case metalv1.OperationOf(bmc) == metalv1.OperationIgnore:
		return kube.Result(0, nil)
	}
	seen := bmc.DeepCopy()
	outcome, err := r.sync(ctx, bmc, seen)
	if cause, hindered := errors.AsType[hindrance](err); hindered {
		outcome, seen.Status.State = cause.Outcome, metalv1.BMCError
	} else if err != nil {
		return kube.Result(0, client.IgnoreNotFound(err))
	}
	again := restPoll
	if outcome.State != status.StateReady {
		again = troublePoll
	}
	return kube.Result(wait.Jitter(again, 0.2), r.write(func() error {
		return kube.UpdateStatus(ctx, r.client, bmc, func() {
			bmc.Status = seen.Status
			bmcConditions(bmc).Record(outcome)
			bmcConditions(bmc).SetUnsupported(status.Ignored{
				Fields: status.FieldsSet("spec", metalv1.BMCSpec{ConsoleProtocol: bmc.Spec.ConsoleProtocol}), Why: "berth opens no console",
			})
		})
	}))
}

// sync puts what it learns into the status of seen.
func (r *bmcReconciler) sync(ctx context.Context, bmc, seen *metalv1.BMC) (none status.Outcome, err error) {
	address, err := addressOf(ctx, r.client, bmc)
	if err != nil {
		return none, err
	}
	apiStatus := &seen.Status
	apiStatus.IP, apiStatus.MACAddress = address.IP, address.MACAddress
	access, err := accessToBMC(ctx, r.client, bmc)
	if err != nil {
		return none, err
	}
	connection := r.bmcs.Get(access)
	manager, err := connection.Manager(ctx, bmc.Spec.BMCUUID)
	if errors.Is(err, redfish.ErrNoManager) {
		return none, hindrance{status.Stalled("ManagerNotFound", "%v", err)}
	} else if err != nil {
		return none, bmcFailure(ctx, err)
	}
	apiStatus.State, apiStatus.PowerState = cmp.Or(metalv1.BMCState(manager.Status.State), metalv1.BMCEnabled), string(manager.PowerState)
	apiStatus.FirmwareVersion, apiStatus.Manufacturer, apiStatus.Model = manager.FirmwareVersion, manager.Manufacturer, manager.Model
	apiStatus.SKU, apiStatus.SerialNumber = manager.PartNumber, manager.SerialNumber

	if err := r.restartIfAsked(ctx, bmc, seen, func() error { return connection.RestartManager(ctx, manager) }); err != nil {
		return none, err
	}
	if meta.IsStatusConditionTrue(apiStatus.Conditions, conditionReset) {
		if apiStatus.LastResetTime != nil && time.Since(apiStatus.LastResetTime.Time) < resetSettles {
			apiStatus.State = metalv1.BMCPending
			return status.Waiting("Resetting", "it is restarting"), nil
		}
		bmcConditions(seen).Set(conditionReset, false, "ResetComplete", "it answers again")
	}
	if apiStatus.State != metalv1.BMCEnabled {
		return status.Waiting("NotEnabled", "it reports the state %s", apiStatus.State), nil
	}
	systems, err := connection.Systems(ctx)
	if err != nil {
		return none, bmcFailure(ctx, err)
	}
	names, err := r.discover(ctx, bmc, systems)
	return status.Ready("Connected", "%s", cmp.Or(humanize.List(names), "it has no system that can boot")), err
}

func (r *bmcReconciler) restartIfAsked(ctx context.Context, bmc, seen *metalv1.BMC, restart func() error) error {
	operation := metalv1.OperationOf(bmc)
	if operation == "" {
		if reset := meta.FindStatusCondition(seen.Status.Conditions, conditionReset); reset != nil && reset.Reason == restorehold.Outcome.Reason {
			bmcConditions(seen).Remove(conditionReset)
		}
		return nil
	}
	if record, err := r.restore.Cached(ctx); err != nil {
		return err
	} else if record.HoldsAll() {
		bmcConditions(seen).Set(conditionReset, false, restorehold.Outcome.Reason, restorehold.Outcome.Message)
		return nil
	}
	if err := r.consumeOperation(ctx, bmc); err != nil {
		return err
	}
	if operation != metalv1.OperationRestartBMC {
		r.warn(bmc, "UnsupportedOperation", fmt.Sprintf("%q was discarded: a BMC has no such operation", operation))
	} else if err := restart(); err != nil {
		r.warn(bmc, "OperationFailed", fmt.Sprintf("%s: %v", operation, err))
	} else {
		seen.Status.LastResetTime = new(metav1.Now())
		bmcConditions(seen).Set(conditionReset, true, "UserRequested", "it was told to restart")
	}
	return nil
}
