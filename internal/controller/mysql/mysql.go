// Package mysql runs each PerconaServerMySQL. Five controllers share the work, so that none waits for another:
//
//   - resources applies the objects that a cluster owns.
//   - replication chooses the primary, commands the members, and derives the cluster's Ready condition.
//   - users applies the accounts and their binding Secrets.
//   - backup runs backups, restores and schedules, and has binary logs archived.
//   - version asks a version service for the images.
//
// They meet only through the API server, in the cluster's conditions and in its term record.
// The rules that admit a cluster are in its CRD.
package mysql

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/mysql/backup"
	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/controller/mysql/replication"
	"berth.dev/berth/internal/controller/mysql/resources"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/users"
	"berth.dev/berth/internal/controller/mysql/version"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// PartOf is in the label app.kubernetes.io/part-of of all clusters' objects.
const PartOf = specs.PartOf

// Setup adds the controllers to the manager. instanceImage is the image that has berth-instance.
func Setup(ctx context.Context, mgr manager.Manager, instanceImage string) error {
	live, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	if err := workload.IndexSecrets(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	secretCache, err := kube.NewSecrets(ctx, mgr.GetCache(), live)
	if err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "mysql")
	if err != nil {
		return err
	}
	clients := instances.NewClients(mgr.GetCache(), live)
	return errors.Join(
		resources.Setup(ctx, mgr, live, clients, instanceImage),
		replication.Setup(mgr, live, clients, secretCache, recorder),
		users.Setup(mgr, live, clients),
		backup.Setup(mgr, live, clients, secretCache, recorder),
		version.Setup(mgr, live),
	)
}
