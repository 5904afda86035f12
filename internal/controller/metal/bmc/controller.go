// Package bmc polls each BMC, restarts it when that is asked for, and makes a Server of each of its systems.
package bmc

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

const finalizer = "metal.ironcore.dev/bmc"

type reconciler struct {
	clients *hardware.Clients
	gate    restorehold.Gate

	// createMu is held while a Server is created, because two BMC objects may lead to one machine.
	createMu sync.Mutex
	// created has, by UUID, the names of Servers that the cache may not show yet.
	created map[string]string
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, clients *hardware.Clients, gate restorehold.Gate) error {
	r := &reconciler{clients: clients, gate: gate, created: map[string]string{}}
	controller := reconcile.Controller[*metalv1.BMC]{
		Client: clients.Client,
		Skip: func(bmc *metalv1.BMC) bool {
			return metalv1.OperationOf(bmc) == metalv1.OperationIgnore && bmc.DeletionTimestamp == nil
		},
		Finalizer: finalizer,
		// discoverServers adds it, since a BMC that has never answered has no Servers to delete.
		NeedsFinalizer: func(*metalv1.BMC) bool { return false },
		Sync:           r.sync,
		Finalize:       r.deleteServers,
		SetOutcome:     setOutcome,
	}
	enqueue := func(indexName string, lookup func(client.Object) client.ObjectKey) handler.EventHandler {
		return reconcile.EnqueueIndexed(clients.Client, &metalv1.BMCList{}, indexName, lookup)
	}
	edited := builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return builder.ControllerManagedBy(mgr).
		For(&metalv1.BMC{}).
		WithOptions(reconcile.Workers[reconcile.Request](hardware.Workers)).
		Watches(&metalv1.BMCSecret{}, enqueue(index.BySecret, client.ObjectKeyFromObject)).
		Watches(&metalv1.Endpoint{}, enqueue(index.ByEndpoint, client.ObjectKeyFromObject), edited).
		WatchesRawSource(gate.Changes(enqueue(index.All, index.AllKey))).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, bmc *metalv1.BMC) error {
	stateBefore := bmc.Status.State
	if err := r.poll(ctx, pass, bmc); err != nil {
		if reconcile.IsFailure(err) {
			// Servers are driven once their BMC is Enabled, which half a poll does not show.
			bmc.Status.State = stateBefore
		}
		hardware.PollAfter(pass, hardware.RetryInterval)
		return kube.StaleIfGone(err)
	}
	hardware.PollAfter(pass, hardware.PollInterval)
	return nil
}

func (r *reconciler) poll(ctx context.Context, pass *reconcile.Pass, bmc *metalv1.BMC) error {
	connection, err := r.connect(ctx, bmc)
	if err != nil {
		return markUnreachable(bmc, err)
	}
	bmcManager, err := observeManager(ctx, connection, bmc)
	if err != nil {
		return markUnreachable(bmc, err)
	}
	restart := func() error { return connection.RestartManager(ctx, bmcManager) }
	if err := r.runOperation(ctx, pass, bmc, restart); err != nil {
		return err
	}
	if err := waitForRestart(bmc, pass.Now()); err != nil {
		return err
	}
	if bmc.Status.State != metalv1.BMCEnabled {
		return reconcile.Waiting("NotEnabled", "it reports the state %s", bmc.Status.State)
	}
	systems, err := connection.Systems(ctx)
	if err != nil {
		return markUnreachable(bmc, hardware.WaitForBMC(ctx, err))
	}
	names, err := r.discoverServers(ctx, bmc, systems)
	if err != nil {
		return err
	}
	pass.SetReady("Connected", "%s", cmp.Or(humanize.List(names), "it has no system that can boot"))
	return nil
}

// connect puts the BMC's addresses into its status, and returns its session.
func (r *reconciler) connect(ctx context.Context, bmc *metalv1.BMC) (*redfish.Connection, error) {
	address, err := hardware.AddressOf(ctx, r.clients.Client, bmc)
	if err != nil {
		return nil, err
	}
	bmc.Status.IP = address.IP
	bmc.Status.MACAddress = address.MACAddress
	access, err := hardware.AccessToBMC(ctx, r.clients.Client, bmc)
	if err != nil {
		return nil, err
	}
	return r.clients.BMCs.Get(access), nil
}

// observeManager puts what the BMC says of itself into its status.
func observeManager(ctx context.Context, connection *redfish.Connection, bmc *metalv1.BMC) (*redfish.Manager, error) {
	found, err := connection.Manager(ctx, bmc.Spec.BMCUUID)
	if errors.Is(err, redfish.ErrNoManager) {
		return nil, reconcile.Stalled("ManagerNotFound", "%v", err)
	}
	if err != nil {
		return nil, hardware.WaitForBMC(ctx, err)
	}
	bmc.Status.State = cmp.Or(metalv1.BMCState(found.Status.State), metalv1.BMCEnabled)
	bmc.Status.PowerState = string(found.PowerState)
	bmc.Status.FirmwareVersion = found.FirmwareVersion
	bmc.Status.Manufacturer = found.Manufacturer
	bmc.Status.Model = found.Model
	bmc.Status.SKU = found.PartNumber
	bmc.Status.SerialNumber = found.SerialNumber
	return found, nil
}

// markUnreachable sets the state Error, unless it is berth or the API server that has failed. It returns the error.
func markUnreachable(bmc *metalv1.BMC, err error) error {
	if !reconcile.IsFailure(err) {
		bmc.Status.State = metalv1.BMCError
	}
	return err
}

func setOutcome(bmc *metalv1.BMC, outcome status.Outcome) {
	conditions := conditionsOf(bmc)
	conditions.Record(outcome)
	conditions.SetUnsupported(status.Ignored{
		Fields: status.FieldsSet("spec", metalv1.BMCSpec{ConsoleProtocol: bmc.Spec.ConsoleProtocol}),
		Why:    "berth opens no console",
	})
}

func conditionsOf(bmc *metalv1.BMC) status.Conditions {
	return status.ConditionsOf(bmc, &bmc.Status.Conditions)
}
