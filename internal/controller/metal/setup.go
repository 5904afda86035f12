// Package metal hands out servers to claims, and drives their BMCs. This package wires the controllers together, and answers
// the commands that read: status, explain, plan and snapshot diff.
//
// Each controller has a package:
//
//   - endpoint makes a BMC of an Endpoint, and bmc makes a Server of each system of a BMC.
//   - binder pairs claims with servers, as assign decides. It never talks to a BMC.
//   - server powers, boots and erases each machine, as lifecycle decides.
//   - serverclaim and readinessrule write the status of their kinds.
//   - bootconfiguration fetches what a claim is to boot, which boot then serves to the machine.
package metal

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/metal/binder"
	"berth.dev/berth/internal/controller/metal/bmc"
	"berth.dev/berth/internal/controller/metal/boot"
	"berth.dev/berth/internal/controller/metal/bootconfiguration"
	"berth.dev/berth/internal/controller/metal/endpoint"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/controller/metal/readinessrule"
	"berth.dev/berth/internal/controller/metal/server"
	"berth.dev/berth/internal/controller/metal/serverclaim"
	"berth.dev/berth/internal/runtime/restorehold"
)

// DefaultShutdownGrace is how long a host has to shut down before it is forced off.
const DefaultShutdownGrace = 2 * time.Minute

// Options are the area's settings.
type Options struct {
	ShutdownGrace time.Duration
	MACPrefixes   []endpoint.MACPrefix
	// Boot is nil if another program is the boot provider.
	Boot *boot.Service
}

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	if err := index.Setup(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	isBootProvider := options.Boot != nil
	if isBootProvider {
		if err := bootconfiguration.Setup(mgr, options.Boot.Payloads); err != nil {
			return err
		}
	}
	gate, err := restorehold.NewGate(mgr)
	if err != nil {
		return err
	}
	bindings, err := binder.Setup(mgr, gate)
	if err != nil {
		return err
	}
	clients, err := hardware.NewClients(ctx, mgr, bindings.Yield)
	if err != nil {
		return err
	}
	serverOptions := server.Options{
		Clients:       clients,
		Binder:        bindings,
		Gate:          gate,
		ShutdownGrace: options.ShutdownGrace,
		Boot:          options.Boot,
	}
	return errors.Join(
		serverclaim.Setup(mgr, bindings, clients.Recorder, isBootProvider),
		server.Setup(mgr, serverOptions),
		bmc.Setup(mgr, clients, gate),
		endpoint.Setup(mgr, options.MACPrefixes),
		readinessrule.Setup(mgr),
	)
}
