package mysql

import (
	"context"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/backup"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

const (
	clusterKind = "PerconaServerMySQL"
	backupKind  = "PerconaServerMySQLBackup"
	restoreKind = "PerconaServerMySQLRestore"

	// maxListedPods bounds the pods that a cluster's row refers to.
	maxListedPods = 100
)

// Report lists the clusters, backups and restores of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters perconav1.PerconaServerMySQLList
	var backups perconav1.PerconaServerMySQLBackupList
	var restores perconav1.PerconaServerMySQLRestoreList
	for _, list := range []client.ObjectList{&clusters, &backups, &restores} {
		if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
	}
	return []report.Table{clusterTable(clusters.Items), backupTable(backups.Items), restoreTable(restores.Items)}, nil
}

func clusterTable(clusters []perconav1.PerconaServerMySQL) report.Table {
	table := report.Table{Title: "MySQL clusters", Kind: clusterKind, Facts: []string{"replication", "size"}}
	for _, object := range kube.Pointers(clusters) {
		cluster := specs.Cluster{PerconaServerMySQL: object}
		size := int(cluster.Spec.MySQL.Size)
		row := table.Add(object, conditions.Of(cluster).Outcome(), string(cluster.Spec.MySQL.ClusterType), strconv.Itoa(size))
		for ordinal := range min(size, maxListedPods) {
			row.WaitsFor("Pod", cluster.Namespace, cluster.PodName(ordinal))
		}
	}
	return table
}

func backupTable(backups []perconav1.PerconaServerMySQLBackup) report.Table {
	table := report.Table{Title: "MySQL backups", Kind: backupKind, Facts: []string{"cluster", "storage"}}
	for _, object := range kube.Pointers(backups) {
		row := table.Add(object, backup.Outcome(object), object.Spec.ClusterName, object.Spec.StorageName)
		row.WaitsFor(clusterKind, object.Namespace, object.Spec.ClusterName)
	}
	return table
}

func restoreTable(restores []perconav1.PerconaServerMySQLRestore) report.Table {
	table := report.Table{Title: "MySQL restores", Kind: restoreKind, Facts: []string{"cluster"}}
	for _, restore := range kube.Pointers(restores) {
		row := table.Add(restore, backup.RestoreOutcome(restore), restore.Spec.ClusterName)
		row.WaitsFor(backupKind, restore.Namespace, restore.Spec.BackupName)
		row.WaitsFor(clusterKind, restore.Namespace, restore.Spec.ClusterName)
	}
	return table
}
