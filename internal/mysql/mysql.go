// Package mysql reports on MySQL clusters and backups. The rules that admit
// them are in their CRDs; see api/percona/v1.
package mysql

import (
	"context"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

const noPods = "this version of berth runs no MySQL pods"

// Setup adds the controllers to the manager.
func Setup(_ context.Context, mgr manager.Manager) error {
	options := kube.Workers[reconcile.Request](1)
	err := builder.ControllerManagedBy(mgr).For(&perconav1.PerconaServerMySQL{}).WithOptions(options).
		Complete(kube.Reconciler(mgr.GetClient(), clusterConditions, syncCluster))
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&perconav1.PerconaServerMySQLBackup{}).WithOptions(options).
		Complete(kube.Reconciler(mgr.GetClient(), backupConditions, syncBackup))
}

func clusterConditions(cluster *perconav1.PerconaServerMySQL) kube.Conditions {
	return kube.ConditionsOf(cluster, &cluster.Status.Conditions)
}

func backupConditions(backup *perconav1.PerconaServerMySQLBackup) kube.Conditions {
	return kube.ConditionsOf(backup, &backup.Status.Conditions)
}

func syncCluster(_ context.Context, cluster *perconav1.PerconaServerMySQL) (kube.Outcome, error) {
	cluster.Status.State = perconav1.StateInitializing
	clusterConditions(cluster).SetUnsupported(kube.Ignored{Fields: kube.FieldsSet("spec", cluster.Spec), Why: noPods})
	return kube.Waiting("PodsNotRun", "the spec is valid, but %s", noPods), nil
}

func syncBackup(_ context.Context, backup *perconav1.PerconaServerMySQLBackup) (kube.Outcome, error) {
	outcome := kube.Waiting("PodsNotRun", "no backup is taken: %s", noPods)
	backup.Status.StateDescription = outcome.Message
	backupConditions(backup).SetUnsupported(kube.Ignored{Fields: kube.FieldsSet("spec", backup.Spec), Why: noPods})
	return outcome, nil
}

// Report lists the clusters and backups of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters perconav1.PerconaServerMySQLList
	if err := reader.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	clusterTable := report.Table{Title: "MySQL clusters", Kind: "PerconaServerMySQL", Facts: []string{"replication", "size"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		servers := cluster.Spec.MySQL
		clusterTable.Add(cluster, clusterConditions(cluster).Outcome(), string(servers.ClusterType), strconv.Itoa(int(servers.Size)))
	}

	var backups perconav1.PerconaServerMySQLBackupList
	if err := reader.List(ctx, &backups, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	backupTable := report.Table{Title: "MySQL backups", Kind: "PerconaServerMySQLBackup", Facts: []string{"cluster", "storage"}}
	for _, backup := range kube.Pointers(backups.Items) {
		backupTable.Add(backup, backupConditions(backup).Outcome(), backup.Spec.ClusterName, backup.Spec.StorageName)
	}
	return []report.Table{clusterTable, backupTable}, nil
}
