// Package fleet joins clusters to a hub and delivers work to them.
//
// The hub's controllers are in the packages under hub, and the member's are under agent. This package starts the hub's controllers,
// and has what berth status, berth plan and the snapshot commands need from the area.
package fleet

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/access"
	"berth.dev/berth/internal/controller/fleet/hub/clusterdrain"
	"berth.dev/berth/internal/controller/fleet/hub/clusterprofile"
	"berth.dev/berth/internal/controller/fleet/hub/clusterset"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/controller/fleet/hub/csr"
	"berth.dev/berth/internal/controller/fleet/hub/dnspeers"
	"berth.dev/berth/internal/controller/fleet/hub/managedcluster"
	"berth.dev/berth/internal/controller/fleet/hub/teamaccess"
	"berth.dev/berth/internal/controller/fleet/hub/workexpiry"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/restorehold"
)

// Setup adds the hub's controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, scheduler workreplicaset.Scheduler) error {
	gate, err := restorehold.NewGate(mgr)
	if err != nil {
		return err
	}
	labelled, err := clusterwatch.NewCache(mgr)
	if err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "fleet")
	if err != nil {
		return err
	}
	return errors.Join(
		managedcluster.Setup(mgr, labelled, gate),
		access.Setup(mgr, labelled, gate),
		csr.Setup(mgr, labelled),
		clusterset.Setup(mgr),
		clusterprofile.Setup(mgr),
		workexpiry.Setup(mgr),
		teamaccess.Setup(mgr),
		dnspeers.Setup(mgr),
		clusterdrain.Setup(mgr, scheduler, recorder),
		workreplicaset.Setup(ctx, mgr, scheduler, recorder),
	)
}

// Hold marks every cluster of a restored snapshot as held. It runs before any agent can reach the hub.
func Hold(ctx context.Context, c client.Client, record *berthv1.HubRestore) error {
	return access.HoldAll(ctx, c, record)
}
