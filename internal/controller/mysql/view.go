package mysql

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// View adds every cluster's members, which it asks now.
func View(ctx context.Context, reader client.Reader, scope report.Scope, view *report.View) error {
	var clusters perconav1.PerconaServerMySQLList
	var backups perconav1.PerconaServerMySQLBackupList
	inScope := client.InNamespace(scope.Namespace)
	if err := errors.Join(reader.List(ctx, &clusters, inScope), reader.List(ctx, &backups, inScope)); err != nil {
		return err
	}
	lastBackup := lastBackupTimes(backups.Items)
	view.Databases = make([]report.Database, len(clusters.Items))
	for i, cluster := range kube.Pointers(clusters.Items) {
		ref := report.RefTo(clusterKind, cluster)
		view.Databases[i] = report.Database{Ref: ref, Members: []report.Member{}, LastBackup: lastBackup[ref]}
	}
	return kube.TryForEach(kube.Writers, kube.Pointers(view.Databases), func(database *report.Database) error {
		explanation, err := explain(ctx, reader, scope.Config, client.ObjectKey{Namespace: database.Namespace, Name: database.Name})
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		for _, m := range explanation.Members {
			database.Members = append(database.Members, report.Member{Pod: m.Pod, Role: m.Role, LagSeconds: m.LagSeconds})
		}
		return nil
	})
}

// lastBackupTimes returns, in Unix time, when each cluster's latest backup succeeded.
func lastBackupTimes(backups []perconav1.PerconaServerMySQLBackup) map[report.Ref]int64 {
	times := map[report.Ref]int64{}
	for _, object := range kube.Pointers(backups) {
		if object.Status.State != perconav1.JobSucceeded || object.Status.Completed == nil {
			continue
		}
		cluster := report.Ref{Kind: clusterKind, Namespace: object.Namespace, Name: object.Spec.ClusterName}
		times[cluster] = max(times[cluster], object.Status.Completed.Unix())
	}
	return times
}
