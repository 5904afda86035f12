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
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal/redfish"
	"berth.dev/berth/internal/report"
	"berth.dev/berth/internal/restore"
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

	restore restore.Follower
	// created holds, by UUID, the names of Servers that the cache may not show yet.
	created  map[string]string
	creating sync.Mutex
}

func bmcConditions(bmc *metalv1.BMC) kube.Conditions {
	return kube.ConditionsOf(bmc, &bmc.Status.Conditions)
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
	if outcome.State != kube.StateReady {
		again = troublePoll
	}
	return kube.Result(wait.Jitter(again, 0.2), r.write(func() error {
		return kube.UpdateStatus(ctx, r.client, bmc, func() {
			bmc.Status = seen.Status
			bmcConditions(bmc).Record(outcome)
			bmcConditions(bmc).SetUnsupported(kube.Ignored{
				Fields: kube.FieldsSet("spec", metalv1.BMCSpec{ConsoleProtocol: bmc.Spec.ConsoleProtocol}), Why: "berth opens no console",
			})
		})
	}))
}

// sync puts what it learns into the status of seen.
func (r *bmcReconciler) sync(ctx context.Context, bmc, seen *metalv1.BMC) (none kube.Outcome, err error) {
	address, err := addressOf(ctx, r.client, bmc)
	if err != nil {
		return none, err
	}
	status := &seen.Status
	status.IP, status.MACAddress = address.IP, address.MACAddress
	access, err := accessToBMC(ctx, r.client, bmc)
	if err != nil {
		return none, err
	}
	connection := r.bmcs.Get(access)
	manager, err := connection.Manager(ctx, bmc.Spec.BMCUUID)
	if errors.Is(err, redfish.ErrNoManager) {
		return none, hindrance{kube.Invalid("ManagerNotFound", "%v", err)}
	} else if err != nil {
		return none, bmcFailure(ctx, err)
	}
	status.State, status.PowerState = cmp.Or(metalv1.BMCState(manager.Status.State), metalv1.BMCEnabled), string(manager.PowerState)
	status.FirmwareVersion, status.Manufacturer, status.Model = manager.FirmwareVersion, manager.Manufacturer, manager.Model
	status.SKU, status.SerialNumber = manager.PartNumber, manager.SerialNumber

	if err := r.restartIfAsked(ctx, bmc, seen, func() error { return connection.RestartManager(ctx, manager) }); err != nil {
		return none, err
	}
	if meta.IsStatusConditionTrue(status.Conditions, conditionReset) {
		if status.LastResetTime != nil && time.Since(status.LastResetTime.Time) < resetSettles {
			status.State = metalv1.BMCPending
			return kube.Waiting("Resetting", "it is restarting"), nil
		}
		bmcConditions(seen).Set(conditionReset, false, "ResetComplete", "it answers again")
	}
	if status.State != metalv1.BMCEnabled {
		return kube.Waiting("NotEnabled", "it reports the state %s", status.State), nil
	}
	systems, err := connection.Systems(ctx)
	if err != nil {
		return none, bmcFailure(ctx, err)
	}
	names, err := r.discover(ctx, bmc, systems)
	return kube.Ready("Connected", "%s", cmp.Or(report.Some(names), "it has no system that can boot")), err
}

func (r *bmcReconciler) restartIfAsked(ctx context.Context, bmc, seen *metalv1.BMC, restart func() error) error {
	operation := metalv1.OperationOf(bmc)
	if operation == "" {
		if reset := meta.FindStatusCondition(seen.Status.Conditions, conditionReset); reset != nil && reset.Reason == restore.Held.Reason {
			bmcConditions(seen).Remove(conditionReset)
		}
		return nil
	}
	if record, err := r.restore.Cached(ctx); err != nil {
		return err
	} else if record.HoldsAll() {
		bmcConditions(seen).Set(conditionReset, false, restore.Held.Reason, restore.Held.Message)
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
